<!-- Four consumer GPUs on one socket, which cannot map each other. There is no NIC. -->
<system version="1" peer_access="none">
  <cpu numaid="0">
    <pci busid="0000:1b:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="0" sm="89"/>
    </pci>
    <pci busid="0000:1c:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="1" sm="89"/>
    </pci>
    <pci busid="0000:1d:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="2" sm="89"/>
    </pci>
    <pci busid="0000:1e:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="3" sm="89"/>
    </pci>
  </cpu>
</system>

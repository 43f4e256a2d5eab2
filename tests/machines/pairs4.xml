<!-- Two pairs of A100s, each bridged by 12 NVLinks and on a socket of its own. Only the first socket has a NIC. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:1b:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="0" sm="80">
        <nvlink target="0000:1c:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
    <pci busid="0000:1c:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="1" sm="80">
        <nvlink target="0000:1b:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
    <pci busid="0000:1d:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
      <nic><net name="mlx5_0" speed="200000"/></nic>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:9b:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="2" sm="80">
        <nvlink target="0000:9c:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
    <pci busid="0000:9c:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="3" sm="80">
        <nvlink target="0000:9b:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
  </cpu>
</system>

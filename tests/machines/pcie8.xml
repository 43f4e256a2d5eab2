<!-- Eight L40s with no NVLinks: on each of two sockets, a PCIe switch with four GPUs and two 100 Gb/s NICs. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:1a:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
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
      <pci busid="0000:1f:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_0" speed="100000"/></nic>
      </pci>
      <pci busid="0000:20:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_1" speed="100000"/></nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:9a:00.0" class="0x060400" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:9b:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="89"/>
      </pci>
      <pci busid="0000:9c:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="89"/>
      </pci>
      <pci busid="0000:9d:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="89"/>
      </pci>
      <pci busid="0000:9e:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="89"/>
      </pci>
      <pci busid="0000:9f:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_2" speed="100000"/></nic>
      </pci>
      <pci busid="0000:a0:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_3" speed="100000"/></nic>
      </pci>
    </pci>
  </cpu>
</system>

<!-- A DGX-1: eight V100s in a cube mesh, six NVLinks each. GPUs with no NVLink between them cannot map each other. -->
<system version="1" peer_access="nvlink">
  <cpu numaid="0">
    <pci busid="0000:0a:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:0b:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="70">
          <nvlink target="0000:0c:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:1b:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:1c:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:8b:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:0c:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="70">
          <nvlink target="0000:0b:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:1b:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:1c:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:8c:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:0d:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_0" speed="100000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:1a:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:1b:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="70">
          <nvlink target="0000:0b:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:0c:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:1c:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:9b:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:1c:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="70">
          <nvlink target="0000:0b:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:0c:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:1b:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:9c:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:1d:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_1" speed="100000"/></nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:8a:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:8b:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="70">
          <nvlink target="0000:0b:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:8c:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:9b:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:9c:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:8c:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="70">
          <nvlink target="0000:0c:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:8b:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:9b:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:9c:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:8d:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_2" speed="100000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:9a:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:9b:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="70">
          <nvlink target="0000:1b:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:8b:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:8c:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:9c:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:9c:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="70">
          <nvlink target="0000:1c:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:8b:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:8c:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:9b:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:9d:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_3" speed="100000"/></nic>
      </pci>
    </pci>
  </cpu>
</system>

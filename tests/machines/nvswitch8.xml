<!-- Eight H100s with 18 NVLinks each to four NVSwitches. Each GPU shares a PCIe switch with a 400 Gb/s NIC. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:1a:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:1b:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:1c:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_0" speed="400000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:2a:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:2b:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:2c:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_1" speed="400000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:3a:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:3b:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:3c:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_2" speed="400000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:4a:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:4b:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:4c:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_3" speed="400000"/></nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:9a:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:9b:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:9c:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_4" speed="400000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:aa:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:ab:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:ac:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_5" speed="400000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:ba:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:bb:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:bc:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_6" speed="400000"/></nic>
      </pci>
    </pci>
    <pci busid="0000:ca:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:cb:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="90">
          <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
          <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
          <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:cc:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_7" speed="400000"/></nic>
      </pci>
    </pci>
  </cpu>
</system>

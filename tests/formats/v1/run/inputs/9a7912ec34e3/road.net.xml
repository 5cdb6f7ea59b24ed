<net version="1.20">
  <edge id="a" from="W" to="J">
    <lane id="a_0" index="0" speed="14" length="300" shape="0,0 300,0"/>
    <lane id="a_1" index="1" speed="14" length="300" shape="0,3.2 300,3.2"/>
  </edge>
  <edge id="b" from="J" to="K">
    <lane id="b_0" index="0" speed="14" length="200" shape="300,0 500,0"/>
    <lane id="b_1" index="1" speed="14" length="200" shape="300,3.2 500,3.2"/>
  </edge>
  <edge id="c" from="K" to="E">
    <lane id="c_0" index="0" speed="20" length="200" shape="500,0 700,0"/>
    <lane id="c_1" index="1" speed="20" length="200" shape="500,3.2 700,3.2"/>
  </edge>
  <connection from="a" to="b" fromLane="0" toLane="0"/>
  <connection from="a" to="b" fromLane="1" toLane="1"/>
  <connection from="b" to="c" fromLane="0" toLane="0"/>
  <connection from="b" to="c" fromLane="1" toLane="1"/>
</net>

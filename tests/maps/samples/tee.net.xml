<?xml version="1.0" encoding="UTF-8"?>
<net version="1.20">
  <edge id=":J_0" function="internal">
    <lane id=":J_0_0" index="0" speed="10" length="10" shape="100,0 110,0"/>
  </edge>
  <edge id=":J_1" function="internal">
    <lane id=":J_1_0" index="0" speed="6" length="9" shape="100,3.2 104,4.5 106,9"/>
  </edge>
  <edge id=":J_c0" function="crossing">
    <lane id=":J_c0_0" index="0" allow="pedestrian" speed="1" width="3" shape="108,-2 108,2"/>
  </edge>
  <edge id="Allée" from="W" to="J">
    <lane id="Allée_0" index="0" speed="13.89" length="100" shape="0,0,1 100,0,0"/>
    <lane id="Allée_1" index="1" disallow="bus" speed="13.89" length="100" shape="0,3.2,1 100,3.2,0"/>
  </edge>
  <edge id="east" from="J" to="E">
    <lane id="east_0" index="0" speed="20" length="90" width="4" shape="110,0 200,0"/>
  </edge>
  <edge id="north" from="J" to="N">
    <lane id="north_0" index="0" speed="8" length="91" shape="106,9 106,100"/>
  </edge>
  <edge id="south" from="S" to="J">
    <lane id="south_0" index="0" speed="8" length="52" shape="106,-60 106,-8"/>
  </edge>
  <tlLogic id="J" type="static" programID="0" offset="3">
    <phase duration="20" state="GGr"/>
    <phase duration="3" state="yyr"/>
    <phase duration="15" state="rrg" next="0"/>
  </tlLogic>
  <junction id="J" type="traffic_light" incLanes="Allée_0 Allée_1 south_0" shape="100,-1.6 110,-2 110,2 107.6,9 104.4,9 100,4.8">
    <request index="0" response="000"/>
    <request index="1" response="000"/>
    <request index="2" response="011"/>
  </junction>
  <connection from="Allée" to="east" fromLane="0" toLane="0" via=":J_0_0" tl="J" linkIndex="0" state="O"/>
  <connection from="Allée" to="north" fromLane="1" toLane="0" via=":J_1_0" tl="J" linkIndex="1" state="O"/>
  <connection from="south" to="north" fromLane="0" toLane="0" tl="J" linkIndex="2" state="o"/>
  <connection from=":J_0" to="east" fromLane="0" toLane="0"/>
  <connection from=":J_1" to="north" fromLane="0" toLane="0"/>
</net>

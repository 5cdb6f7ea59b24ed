<?xml version="1.0" encoding="UTF-8"?>
<commonRoad commonRoadVersion="2020a" timeStepSize="0.2" benchmarkID="ZAM_Merge-1">
  <lanelet id="Allée 1">
    <leftBound><point><x>0</x><y>2</y></point><point><x>40</x><y>2</y></point></leftBound>
    <rightBound><point><x>0</x><y>-2</y></point><point><x>40</x><y>-2</y></point></rightBound>
    <successor ref="2"/><adjacentLeft ref="6" drivingDir="same"/><trafficLightRef ref="21"/>
  </lanelet>
  <lanelet id="2">
    <leftBound><point><x>40</x><y>2</y></point><point><x>60</x><y>2</y></point></leftBound>
    <rightBound><point><x>40</x><y>-2</y></point><point><x>60</x><y>-2</y></point></rightBound>
    <predecessor ref="Allée 1"/><successor ref="3"/>
  </lanelet>
  <lanelet id="3">
    <leftBound><point><x>60</x><y>2</y></point><point><x>100</x><y>2</y></point></leftBound>
    <rightBound><point><x>60</x><y>-2</y></point><point><x>100</x><y>-2</y></point></rightBound>
    <speedLimit>12</speedLimit><userOneWay>vehicle</userOneWay>
  </lanelet>
  <lanelet id="4">
    <leftBound><point><x>46</x><y>-50</y></point><point><x>46</x><y>-12</y></point></leftBound>
    <rightBound><point><x>50</x><y>-50</y></point><point><x>50</x><y>-12</y></point></rightBound>
    <successor ref="5"/><trafficSignRef ref="20"/><stopLine><point><x>46</x><y>-14</y></point><point><x>50</x><y>-14</y></point></stopLine>
  </lanelet>
  <lanelet id="5">
    <leftBound><point><x>46</x><y>-12</y></point><point><x>50</x><y>-2</y></point><point><x>60</x><y>2</y></point></leftBound>
    <rightBound><point><x>50</x><y>-12</y></point><point><x>53</x><y>-5</y></point><point><x>60</x><y>-2</y></point></rightBound>
    <successor ref="3"/>
  </lanelet>
  <lanelet id="6">
    <leftBound><point><x>0</x><y>6</y></point><point><x>40</x><y>6</y></point></leftBound>
    <rightBound><point><x>0</x><y>2</y></point><point><x>40</x><y>2</y></point></rightBound>
    <laneletType>urban</laneletType>
  </lanelet>
  <lanelet id="7">
    <leftBound><point><x>78</x><y>-3</y></point><point><x>78</x><y>3</y></point></leftBound>
    <rightBound><point><x>81</x><y>-3</y></point><point><x>81</x><y>3</y></point></rightBound>
    <laneletType>crosswalk</laneletType>
  </lanelet>
  <trafficSign id="20">
    <trafficSignElement><trafficSignID>206</trafficSignID></trafficSignElement>
    <trafficSignElement><trafficSignID>274</trafficSignID><additionalValue>8</additionalValue></trafficSignElement>
  </trafficSign>
  <trafficLight id="21">
    <cycle>
      <cycleElement><duration>100</duration><color>green</color></cycleElement>
      <cycleElement><duration>50</duration><color>red</color></cycleElement>
      <timeOffset>10</timeOffset>
    </cycle>
  </trafficLight>
  <intersection id="22"><incoming id="23"><incomingLanelet ref="4"/><successorsRight ref="5"/></incoming></intersection>
  <dynamicObstacle id="Zoë 2">
    <type>car</type>
    <shape><rectangle><length>4.5</length><width>1.8</width></rectangle></shape>
    <initialState><position><point><x>10</x><y>0</y></point></position><orientation><exact>0</exact></orientation><time><exact>0</exact></time><velocity><exact>5</exact></velocity></initialState>
    <trajectory>
      <state><position><point><x>11</x><y>0</y></point></position><orientation><exact>0</exact></orientation><time><exact>1</exact></time><velocity><exact>5</exact></velocity></state>
      <state><position><point><x>12</x><y>0</y></point></position><orientation><exact>0</exact></orientation><time><exact>2</exact></time><velocity><exact>5</exact></velocity></state>
    </trajectory>
  </dynamicObstacle>
  <staticObstacle id="31">
    <type>parkedVehicle</type>
    <shape><circle><radius>1</radius></circle></shape>
    <initialState><position><point><x>30</x><y>4</y></point></position><orientation><exact>0</exact></orientation><time><exact>0</exact></time><velocity><exact>5</exact></velocity></initialState>
  </staticObstacle>
  <planningProblem id="40">
    <initialState><position><point><x>2</x><y>0</y></point></position><orientation><exact>0</exact></orientation><time><exact>0</exact></time><velocity><exact>5</exact></velocity></initialState>
    <goalState><position><lanelet ref="3"/></position><time><intervalStart>0</intervalStart><intervalEnd>90</intervalEnd></time></goalState>
  </planningProblem>
</commonRoad>

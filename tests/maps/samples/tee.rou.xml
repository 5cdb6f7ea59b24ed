<?xml version="1.0" encoding="UTF-8"?>
<routes>
  <include href="tee.add.xml"/>
  <vType id="van" vClass="delivery" length="6" width="2.1" minGap="2" accel="2" decel="4" tau="1.2" maxSpeed="30" speedDev="0.1"/>
  <vTypeDistribution id="mix" vTypes="van" probabilities="1">
    <vType id="car" refId="DEFAULT_VEHTYPE" probability="3" sigma="0.4" speedFactor="normc(1,0.1,0.5,1.5)"/>
  </vTypeDistribution>
  <route id="on" edges="Allée east" repeat="0"/>
  <routeDistribution id="either">
    <route refId="on" probability="2"/>
    <route id="turn" edges="Allée north" probability="1"/>
  </routeDistribution>
  <vehicle id="Zoë 1" type="van" route="on" depart="1.5" departLane="0" departPos="10" departSpeed="5" arrivalPos="-9" speedFactor="1.1"/>
  <trip id="trip" from="south" to="north" depart="0:00:04" departEdge="0" arrivalEdge="1"/>
  <flow id="even" type="mix" route="either" begin="0" end="60" number="6" departLane="best"/>
  <interval begin="10" end="40">
    <flow id="steady" route="on" period="10" departPos="random"/>
    <flow id="chance" route="turn" probability="0.1" departSpeed="max"/>
    <flow id="poisson" route="on" period="exp(0.1)"/>
  </interval>
</routes>

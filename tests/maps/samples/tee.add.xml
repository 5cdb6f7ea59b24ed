<?xml version="1.0" encoding="UTF-8"?>
<additional>
  <tlLogic id="J" programID="été" offset="0:00:05">
    <phase duration="25" state="GGr"/>
    <phase duration="10" state="rrG"/>
  </tlLogic>
</additional>

<additional>
  <vType id="van" length="5.5"/>
</additional>

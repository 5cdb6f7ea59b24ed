<routes>
  <flow id="f" type="van" from="a" to="c" begin="0" end="100" period="10"/>
</routes>

"""The counts that `bench --target` reads from a compiled program, on one that is known by heart."""

from jaxsim.cli.bench.hlo import Program
from jaxsim.cli.output import Grid, show

TEXT = """
%look_up (table: f32[1000], rows: s32[10,1]) -> f32[10] {
  %table = f32[1000]{0} parameter(0)
  %rows = s32[10,1]{1,0} parameter(1)
  ROOT %found = f32[10]{0} gather(%table, %rows), metadata={op_name="a/stage:lookup/gather"}
}

%turn (carry: (f32[1000], s32[10,1])) -> (f32[1000], s32[10,1]) {
  %carry = (f32[1000]{0}, s32[10,1]{1,0}) parameter(0)
  %a = f32[1000]{0} get-tuple-element(%carry), index=0
  %b = s32[10,1]{1,0} get-tuple-element(%carry), index=1
  %first = f32[10]{0} fusion(%a, %b), kind=kLoop, calls=%look_up
  %second = s32[10,1]{1,0} copy(%first)
  ROOT %next = (f32[1000]{0}, s32[10,1]{1,0}) tuple(%a, %second)
}

%goes_on (now: (f32[1000], s32[10,1])) -> pred[] {
  %now = (f32[1000]{0}, s32[10,1]{1,0}) parameter(0)
  ROOT %yes = pred[] constant(true)
}

ENTRY %main (start: (f32[1000], s32[10,1])) -> (f32[1000], s32[10,1]) {
  %start = (f32[1000]{0}, s32[10,1]{1,0}) parameter(0)
  %known = (f32[1000]{0}, s32[10,1]{1,0}) while(%start), condition=%goes_on, body=%turn, KNOWN
  ROOT %open = (f32[1000]{0}, s32[10,1]{1,0}) while(%known), condition=%goes_on, body=%turn
}
""".replace("KNOWN", 'backend_config={"known_trip_count":{"n":"5"}}')


def test_kernels_decisions_and_bytes():
    program = Program(TEXT)
    assert [(x.instruction.name, *x[1:]) for x in program.count_costs(program.entry)] == [
        ("first", "lookup", 5, 0, 0, 400, 200, 40),
        ("second", "other", 5, 5, 0, 200, 200, 40),
        ("open", "other", 0, 0, 1, 0, 0, 0),
        ("first", "lookup", 1, 0, 0, 80, 40, 40),
        ("second", "other", 1, 1, 0, 40, 40, 40),
    ]


def test_stages_are_shown_as_a_table(capsys):
    show({"kernels": 3, "stages": Grid(lookup={"kernels": 3, "bytes_read": 2_500_000})})
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.strip()]
    assert lines[1:] == [["stages", "kernels", "bytes", "read"], ["lookup", "3", "2.5", "MB"]]

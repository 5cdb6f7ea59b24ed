"""Each XML reader gives the same result, however a file was saved."""

import gzip
import re
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from jaxsim import InputError
from jaxsim.maps import read_map, read_recording
from jaxsim.maps.formats.sumo import read_sumocfg
from jaxsim.reading import xml_file
from jaxsim.traffic.demand.sumo_files import read_demand
from tests.maps.osm_files import needs_netconvert

pytestmark = pytest.mark.filterwarnings("ignore:.*turn restrictions")

SAMPLES = Path(__file__).parent / "samples"
NET = SAMPLES / "tee.net.xml"
TAG = r"<(/?)(?=\w)"
ROOT = r"\?>\n<[\w:]+"


def declared(encoding):
    def save(text):
        text = text.replace("UTF-8", encoding).replace("?>", "?><!-- €, 道 -->")
        return text.encode(encoding, "xmlcharrefreplace")

    return save


def on_root(text, attributes):
    return re.sub(ROOT, rf"\g<0> {attributes}", text)


def prefixed(text):
    head, rest = text.split("?>")
    rest = re.sub(r' (?=[\w-]+=")', " m:", re.sub(TAG, r"<\1m:", rest))
    return on_root(f"{head}?>{rest}", 'xmlns:m="urn:map"').encode()


def with_extensions(text):
    """Another program's attributes and elements may have the names of ours."""
    text = re.sub(r' id="', ' colour="red" x:id="0" x:speed="1" x:a="9" id="', text)
    more = '<x:lane id="x"/></edge>'
    return on_root(text.replace("</edge>", more), 'xmlns:x="urn:other"').encode()


FORMS = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "resaved as utf-16": lambda text: text.encode("utf-16"),
    **{x: declared(x) for x in ("UTF-16", "UTF-16BE", "utf8", "ISO-8859-1", "windows-1252")},
    **{x: declared(x) for x in ("Shift_JIS", "GB18030", "EUC-KR")},
    "comments": lambda text: re.sub(r">", "><!-- <lane/> --><?note?>", text).encode(),
    "doctype": lambda text: text.replace("?>", '?><!DOCTYPE map SYSTEM "absent.dtd">').encode(),
    "namespace": lambda text: on_root(text, 'xmlns="urn:map"').encode(),
    "prefixes": prefixed,
    "extensions": with_extensions,
}


def content_of(path):
    match path.name.lower().removeprefix("é 2 "):
        case "tee.rou.xml":
            return read_demand([path]).draw_departures(read_map(NET), 0, 600)
        case "tee.add.xml":
            return read_map(NET, additional=[path]).signals
        case "commonroad.xml":
            found = read_recording(path)
            tracks = [(track.id, *track.x, *track.time) for track in found.tracks]
            return read_map(path).digest(), tracks, found.problems
    return read_map(path).digest()


@cache
def expected(name):
    return content_of(SAMPLES / name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(SAMPLES, tmp_path_factory.mktemp("saved") / "Mes données (2)")


def saved(folder, name, form):
    path = folder / f"é 2 {name.upper()}"
    path.write_bytes(FORMS[form]((SAMPLES / name).read_text(encoding="utf-8")))
    return path


@pytest.mark.parametrize("form", FORMS)
def test_files_read_the_same_however_they_were_saved(folder, form):
    for name in {path.name for path in SAMPLES.iterdir()} - {"tracks.csv", "streets.osm"}:
        assert content_of(saved(folder, name, form)) == expected(name), name


@needs_netconvert
@pytest.mark.parametrize("form", ["Shift_JIS", "prefixes", "extensions"])
def test_so_does_openstreetmap(folder, form):
    assert content_of(saved(folder, "streets.osm", form)) == expected("streets.osm")


def test_the_samples_hold_what_they_say():
    for name, lane, length in (("tee.net.xml", "Allée_0", 100), ("merge.xodr", "side_0", 40)):
        assert {x.id: x.length for x in read_map(SAMPLES / name).lanes}[lane] == pytest.approx(
            length
        )
    for name in ("lanelets.osm", "commonroad.xml"):
        graph = read_map(SAMPLES / name)
        assert "Allée 1" in {area.id for area in graph.junctions}
        assert np.ptp(graph.bounds, axis=0) == pytest.approx([100, 56], abs=0.2)
    first = expected("tee.rou.xml")[1]
    assert (first.id, first.time, first.route) == ("Zoë 1", 1.5, ("Allée", "east"))
    assert [phase.duration for phase in expected("tee.add.xml")[0].phases] == [25, 10]
    assert expected("commonroad.xml")[1][0] == ("Zoë 2", 10, 11, 12, 0, 0.2, 0.4)
    assert read_sumocfg(SAMPLES / "tee.sumocfg").routes == (SAMPLES / "tee.rou.xml",)


@pytest.mark.parametrize(
    ("stated", "actual", "cause"),
    [
        ("UTF-8", "latin-1", "line 12, .*in the encoding that its first line declares"),
        ("UTF-16", "utf-8", "in the encoding that its first line declares"),
        ("Klingon", "utf-8", "Unsupported encoding: Klingon"),
        ("zlib", "utf-8", "Unsupported encoding: zlib"),
    ],
)
def test_a_wrong_declaration_is_named(tmp_path, stated, actual, cause):
    text = NET.read_text(encoding="utf-8").replace("UTF-8", stated)
    (tmp_path / "map.xml").write_text(text, encoding=actual)
    with pytest.raises(InputError, match=f"map.xml: .*{cause}"):
        read_map(tmp_path / "map.xml")


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "Shift_JIS", "UTF-7"])
def test_the_guards_hold_in_any_encoding(monkeypatch, encoding):
    def parse(body):
        head, body = f'<?xml version="1.0" encoding="{encoding}"?>', body.encode("utf-7").decode()
        hidden = body.replace("<", "+ADw-") if encoding == "UTF-7" else body
        return xml_file.parse_xml((head + hidden).encode(encoding.replace("-7", "-8")))

    monkeypatch.setattr(xml_file, "MAX_ELEMENTS", 200)
    assert len(parse(f"<a>{'<b></b>' * 198}</a>")) == 198
    assert parse('<!-- <!ENTITY --><a b="R&amp;D"/>').get("b") == "R&D"
    for body, cause in (
        (f"<a>{'<b/>' * 200}</a>", "200 XML elements"),
        ("<a>" * 101 + "</a>" * 101, "nested deeper"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "defines entities"),
        ('<!DOCTYPE a [<!ATTLIST a b CDATA "x">]><a/>', "or defaults"),
    ):
        with pytest.raises(InputError, match=cause):
            parse(body)


def test_an_id_is_the_same_however_its_accents_and_spaces_were_typed(tmp_path):
    text = (SAMPLES / "tracks.csv").read_text(encoding="utf-8").replace("ë ", "e\u0308\xa0", 1)
    (tmp_path / "tracks.csv").write_text(text, encoding="utf-8")
    assert [x.id for x in read_recording(tmp_path / "tracks.csv").tracks] == ["7", "Zoë 2", "9"]


@needs_netconvert
def test_netconvert_opens_no_file_that_a_map_names(tmp_path):
    road = '<way id="77"><nd ref="3"/><nd ref="4"/><tag k="highway" v="primary"/></way>'
    (tmp_path / "other.osm").write_text(f"<osm>{road}</osm>")
    text = (SAMPLES / "streets.osm").read_text(encoding="utf-8")
    text = text.replace("<relation", f'<include href="{tmp_path / "other.osm"}"/><relation')
    (tmp_path / "map.osm").write_text(text, encoding="utf-8")
    assert content_of(tmp_path / "map.osm") == expected("streets.osm")


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
def test_a_number_too_small_to_divide_by_is_zero(tmp_path):
    def read(name, reader, old, new):
        text = (SAMPLES / name).read_text(encoding="utf-8")
        (tmp_path / name).write_text(text.replace(old, new), encoding="utf-8")
        return reader(tmp_path / name)

    assert read("tracks.csv", read_recording, ",0.1,", ",1e-320,").tracks[0].y[1] == 0
    graph = read("commonroad.xml", read_map, "<x>0<", "<x>1e-320<")
    assert graph.digest() == expected("commonroad.xml")[0]

"""Every download here is of simulated files, from a server that the tests start on 127.0.0.1."""

import dataclasses
import hashlib
import json
import os
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.datasets import downloads, sets
from tests.helpers import ROOT, python, real

PINS, ORIGIN = list(sets.PINS), downloads._ORIGIN
PAGE = (ROOT / "docs/datasets.md").read_text()
EMOTIONS = ["anger", "disgust", "fear", "joy", "sadness", "surprise"]


def simulated(name):
    """Labels and truth, with ids of the types that the originals have."""
    entry, random = sets.SETS[name], np.random.default_rng(list(name.encode()))
    values = entry.classes or range(entry.scale[0], entry.scale[1] + 1)
    tasks = [f"{t}_0" if name == "snow-temp" else t for t in (59, 7, 31, 12)]
    workers = ["AZZ9", "AB12", "AM55"] if name.startswith("snow") else [20, 3, 11]
    labels = pd.DataFrame([(t, w) for t in tasks for w in workers], columns=["task", "worker"])
    truth = pd.Series(random.choice(values, 4), pd.Index(tasks, name="task"), name="truth")
    return labels.assign(label=random.choice(values, 12)), truth


def original(pin):
    """Those as a file in the original's layout."""
    labels, truth = simulated(pin.name)
    if pin.path.endswith(".tsv"):
        rows = [(f"a{i}", w, t, y, truth[t]) for i, t, w, y in labels.itertuples()]
        header = ("!amt_annotation_ids", "!amt_worker_ids", "orig_id", "response", "gold")
        return "".join("\t".join(map(str, row)) + "\n" for row in [header, *rows]).encode()
    table = labels if pin.path.endswith("label.csv") else truth.reset_index()
    return table.rename(columns={"task": "item"}).to_csv(index=False).encode()


FILES = {pin.place: original(pin) for pin in PINS}
SIMULATED = [pin._replace(sha256=hashlib.sha256(FILES[pin.place]).hexdigest()) for pin in PINS]
ANGER = SIMULATED[0]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        place = self.path.split("/", 2)[2]
        content, fault = FILES[place], server.fault if server.where in place else None
        if callable(fault):
            fault = fault()
        if fault in (404, 503):
            return self.send_error(fault)
        if fault == "silent":
            return server.over.wait(10)
        if fault == "hung up":
            return None
        self.send_response(200)
        if fault != "truncated, with no length":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if fault == "altered":
            content = content.replace(b"1", b"2")
        self.wfile.write(content[:50] if fault and fault != "altered" else content)
        return server.over.wait(10) if fault == "stalled" else None

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """The server, which stands in for the default address too. No other host can be reached."""
    look_up = socket.getaddrinfo

    def only_here(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"A test tried to reach {host}.")
        return look_up(host, *arguments, **options)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.fault, server.where, server.over = [], None, "", threading.Event()
        server.address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(socket, "getaddrinfo", only_here)
        monkeypatch.setattr(downloads, "_ORIGIN", f"{server.address}/origin")
        monkeypatch.setattr(sets, "PINS", SIMULATED)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("CROWDJAX_CACHE", str(tmp_path))
        monkeypatch.delenv("CROWDJAX_MIRROR", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "datasets"


def kept(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def refusal(*arguments, **options):
    with pytest.raises(cj.DataError) as caught:
        cj.datasets.fetch(*arguments, **options)
    return str(caught.value)


def test_the_pins_are_the_published_ones():
    published = pd.read_csv(real("downloads.csv"))
    assert [tuple(pin) for pin in PINS] == [tuple(row[:5]) for row in published.to_numpy()]
    for pin, header in zip(PINS, published.header, strict=True):
        assert FILES[pin.place].decode().splitlines()[0] == header.replace("<TAB>", "\t")
    assert ORIGIN == "https://raw.githubusercontent.com"


def test_the_catalogue_and_the_manual_list_every_set():
    catalogue = cj.datasets.catalogue()
    assert {*catalogue.index} == {pin.name for pin in PINS} | {"snow-affect"}
    assert list(catalogue.columns) == ["kind", "description", "credit"]
    assert all(f"`{name}`" in PAGE for name in catalogue.index)


@pytest.mark.parametrize("name", sorted({pin.name for pin in PINS}))
def test_a_set_comes_as_tables_and_as_data(name):
    fetched, (labels, truth) = cj.datasets.fetch(name), simulated(name)
    labels["worker"] = ["w001", "w002", "w003"] * 4
    pd.testing.assert_frame_equal(fetched.labels, labels)
    pd.testing.assert_series_equal(fetched.truth, truth)
    assert fetched.data.to_frame().to_numpy().tolist() == labels.to_numpy().tolist()
    listed = cj.datasets.catalogue().loc[name]
    assert (fetched.name, fetched.data.kind, fetched.credit) == (name, listed.kind, listed.credit)
    assert not fetched.data.guessed
    assert not fetched.data.notices


def test_the_six_emotions_are_joined(server):
    affect = cj.datasets.fetch("snow-affect")
    assert list(affect.labels.columns) == ["task", "worker", *EMOTIONS]
    assert affect.data.scale.tolist() == [[0, 100]] * 6
    for emotion in EMOTIONS:
        alone = cj.datasets.fetch(f"snow-{emotion}")
        mine = affect.labels[["task", "worker", emotion]].rename(columns={emotion: "label"})
        pd.testing.assert_frame_equal(mine, alone.labels)
        pd.testing.assert_series_equal(affect.truth[emotion].rename("truth"), alone.truth)
    assert len(server.asked) == 6
    with pytest.raises(dataclasses.FrozenInstanceError):
        affect.credit = ""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("truncated", "cut short"),
        ("truncated, with no length", "does not match its checksum"),
        ("altered", "does not match its checksum"),
        (404, "answered 404 Not Found"),
        (503, "answered 503"),
        ("hung up", "the connection failed"),
        ("silent", "silent for"),
        ("stalled", "silent for"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(fault, cause, server, cache, monkeypatch):
    with monkeypatch.context() as patch:
        if cause == "silent for":
            patch.setattr(downloads, "_TIMEOUT", 0.1)
        server.fault = fault
        message = refusal("snow-anger")
    assert re.search(f"Cannot download {server.address}.*{cause}.*CROWDJAX_MIRROR", message)
    assert message.endswith(str(cache / ANGER.place))
    assert not kept(cache)
    server.fault = None
    assert cj.datasets.fetch("snow-anger").data.n_labels == 12


def test_no_network():
    with socket.socket() as deaf:  # holds a port, and does not listen on it
        deaf.bind(("127.0.0.1", 0))
        message = refusal("dog", mirror=f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert "the connection failed" in message
    assert "by hand" in message


def test_a_failure_keeps_what_had_arrived_and_lists_the_rest(server, cache):
    server.fault, server.where = "truncated", "joy"
    by_hand = re.findall(r"\n    as .*/(\w+)\.standardized", refusal("snow-affect"))
    assert by_hand == ["joy", "sadness", "surprise"]
    assert kept(cache) == {pin.place: FILES[pin.place] for pin in SIMULATED[:3]}


def test_files_can_be_placed_by_hand_as_the_message_says(server, tmp_path):
    message = refusal("dog", download=False)
    assert "is not in the cache. Pass download=True" in message
    for place, path in re.findall(r"/origin/(.*)\n    as (.*)", message):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        (tmp_path / path).write_bytes(FILES[place])
    assert cj.datasets.fetch("dog", download=False).data.n_labels == 12
    assert cj.datasets.fetch("dog").data.n_labels == 12
    assert not server.asked


def test_a_damaged_copy_is_never_used_and_goes_only_for_a_good_one(server, cache, caplog):
    cj.datasets.fetch("snow-anger")
    (cache / ANGER.place).write_bytes(b"my own notes")
    assert "in the cache does not match its checksum" in refusal("snow-anger", download=False)
    server.fault = "truncated"
    assert "cut short" in refusal("snow-anger")
    assert kept(cache) == {ANGER.place: b"my own notes"}
    server.fault = None
    assert cj.datasets.fetch("snow-anger").data.n_labels == 12
    assert kept(cache) == {ANGER.place: FILES[ANGER.place]}
    assert "fetched again" in caplog.text


def test_a_bad_download_spares_a_good_copy_that_came_meanwhile(server, cache):
    def overtaken():
        server.fault = None
        cj.datasets.fetch("snow-anger")
        return "truncated"

    server.fault = overtaken
    assert "cut short" in refusal("snow-anger")
    assert kept(cache) == {ANGER.place: FILES[ANGER.place]}


FETCH = """
import json, sys
from crowdjax.datasets import downloads, fetch, sets
sets.PINS, downloads._ORIGIN = [sets.Pin(*json.loads(sys.argv[1]))], sys.argv[2]
print(fetch("snow-anger").data.n_labels)
"""


@pytest.mark.slow
def test_two_processes_fetch_at_once(server, cache):
    both = threading.Barrier(2, timeout=25)

    def together():
        both.wait()

    server.fault = together
    command = ("-c", FETCH, json.dumps(ANGER), downloads._ORIGIN)
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: python(*command), range(2)))
    assert [run.stdout for run in runs] == ["12\n"] * 2
    assert all(re.fullmatch("Downloading data from .*\n", run.stderr) for run in runs)
    assert kept(cache) == {ANGER.place: FILES[ANGER.place]}


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch, cache):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "gone" / "away")
    for name in ("file", "link"):
        assert "Pass another folder as cache" in refusal("dog", cache=tmp_path / name)
    assert (tmp_path / "file").read_text() == "mine"

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("shutil.move", full)
    assert "No space left on device. Pass another folder" in refusal("dog")
    assert not kept(cache)


def test_where_the_cache_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("CROWDJAX_CACHE", "")
    assert cj.datasets.fetch("snow-anger").data.n_labels == 12
    assert "pass a folder as cache" in refusal("snow-anger", download=False)
    assert not kept(tmp_path)
    cj.datasets.fetch("snow-anger", cache="~/mine")
    for variable in ("CROWDJAX_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable)
        cj.datasets.fetch("snow-anger")
    folders = ["home/mine", "xdg/crowdjax/datasets", "home/.cache/crowdjax/datasets"]
    assert {*kept(tmp_path)} == {f"{folder}/{ANGER.place}" for folder in folders}


def test_mirrors(server, cache, monkeypatch):
    cj.datasets.fetch("snow-anger")
    monkeypatch.setenv("CROWDJAX_MIRROR", f"{server.address}/variable")
    cj.datasets.fetch("snow-anger", cache="")
    cj.datasets.fetch("snow-anger", cache="", mirror=f"{server.address}/argument/")
    assert cj.datasets.fetch("snow-anger", cache="", mirror=cache).data.n_labels == 12
    assert "the mirror has no such file" in refusal("dog", cache="", mirror=cache)
    assert server.asked == [
        f"/{first}/{ANGER.place}" for first in ("origin", "variable", "argument")
    ]


def test_bad_arguments(server):
    assert "Did you mean snow-anger?" in refusal("Snow_Anger")
    assert "'zencrowd-all'." in refusal(["dog"])
    assert "path of a folder" in refusal("dog", cache=True)
    assert "neither a folder nor an address" in refusal("dog", mirror="no-such-folder")
    message = refusal("dog", mirror=server.address.replace("//", "//me:hush@"))
    assert "password" in message
    assert "hush" not in message
    assert not server.asked


def test_the_example_in_the_manual(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, {})
    labels, truth = simulated("snow-anger")
    error = (labels.groupby("task").label.median() - truth).abs().mean()
    printed = capsys.readouterr().out
    assert float(re.search(r"mae\W+([\d.]+)", printed)[1]) == pytest.approx(error, abs=1e-3)
    assert "Snow, O'Connor" in printed

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import crowdjax as cj
from crowdjax.results import storage, tables
from tests.helpers import ROOT, by_worker, ratings


def assert_same(fit, loaded):
    pd.testing.assert_frame_equal(loaded.tasks, fit.tasks)
    pd.testing.assert_frame_equal(loaded.workers, fit.workers)
    pd.testing.assert_frame_equal(loaded.data.to_frame(), fit.data.to_frame())
    np.testing.assert_array_equal(loaded.trace, fit.trace)
    assert repr(loaded) == repr(fit)


@pytest.fixture
def saved(tmp_path):
    fit = cj.fit(ratings()[0], "m-cbs")
    fit.save(tmp_path / "my.fit")
    return fit, tmp_path / "my.fit"


def test_round_trip_with_settings_and_gold(tmp_path):
    labels, truth = ratings()
    model = cj.models.MCBS(bias_mean=0.6)
    fit = cj.fit(cj.read(labels, scale=(0, 100), groups={"w1": "g"}), model, gold=truth[:3])
    fit.save(tmp_path / "f")
    loaded = cj.load(tmp_path / "f")
    assert_same(fit, loaded)
    assert loaded.contents.model == model
    assert loaded.data.groups.equals(fit.data.groups)
    assert loaded.score(truth).equals(fit.score(truth))
    assert [path.name for path in tmp_path.iterdir()] == ["f"]


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        [7, 2**62],
        [1, "b"],
        [0.5, 1.5],
        ["é\n\x00", "$array"],
        [("a", 1), ("a", 2)],
        list(pd.to_datetime(["2024-01-01", "2024-01-02"])),
    ],
    ids=str,
)
def test_ids_keep_their_type(ids, tmp_path):
    fit = cj.fit(by_worker(a=[0.5, 1.5]).assign(task=ids), "mean")
    fit.save(tmp_path / "f")
    assert_same(fit, cj.load(tmp_path / "f"))
    assert cj.load(tmp_path / "f").tasks.index.tolist() == ids


def test_damage_is_refused_by_name_or_is_harmless(saved):
    fit, path = saved
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for cut in (0, 10, len(whole) // 2, len(whole) - 5):
        path.write_bytes(whole[:cut])
        with pytest.raises(cj.DataError, match=r"my\.fit is damaged"):
            cj.load(path)
    refusals = []
    for place in random.integers(0, len(whole), 100):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert_same(fit, cj.load(path))  # zip headers have bytes that nothing reads
        except cj.DataError as error:
            refusals.append(str(error))
    assert len(refusals) > 50
    assert all("my.fit is damaged" in refusal for refusal in refusals)


def test_a_newer_format_is_refused_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "future.fit", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": "crowdjax fit", "version": 99}))
    with pytest.raises(cj.DataError, match=r"future\.fit was saved by a newer crowdjax.*99"):
        cj.load(tmp_path / "future.fit")


def test_a_pickled_array_is_never_opened(tmp_path):
    manifest = {"format": "crowdjax fit", "version": 1, "content": {"$array": 0}}
    with zipfile.ZipFile(tmp_path / "f", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        with archive.open("0.npy", "w") as member:
            np.save(member, np.array([{}], dtype=object))
    with pytest.raises(cj.DataError, match="allow_pickle"):
        cj.load(tmp_path / "f")


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    fit, path = saved

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(cj.DataError, match="No space left"):
        cj.fit(ratings(1)[0], "mean").save(path)
    assert_same(fit, cj.load(path))
    assert list(path.parent.iterdir()) == [path]


RELEASED = sorted((ROOT / "tests/fixtures").glob("format-*/*.crowdjax"))


def test_every_format_has_fixtures():
    assert {p.parent.name for p in RELEASED} == {f"format-{n + 1}" for n in range(storage.VERSION)}


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_fits_saved_by_earlier_releases_open_whole(path):
    """These files, all of simulated crowds, must never be made anew."""
    fit = cj.load(path)
    model = fit.contents.model or cj.models.Mean()  # a function derives no columns either
    rebuilt = tables.tasks_table(model, fit.contents.problem, fit.contents.parts)
    pd.testing.assert_frame_equal(rebuilt[fit.tasks.columns], fit.tasks)
    assert fit.workers.n_labels.sum() == len(fit.data.to_frame()) > 0
    assert fit.converged
    for part in fit.contents.parts:
        draws = part.posterior.sample(8, seed=0)
        for site in part.sites:
            if site.role in ("continuous", "discrete"):
                assert draws[site.name].shape[2:] == site.shape


def stored_names(path):
    """The keys of each dict that a class's fields make."""

    def keys(node, where):
        if isinstance(node, list):
            return {name for child in node for name in keys(child, where)}
        items = node.get("$dict", ()) if isinstance(node, dict) else ()
        if where.endswith(("/values", "/draws", "/stats", "/settings")):
            return set()
        return {
            n for key, child in items for n in {f"{where}/{key}", *keys(child, f"{where}/{key}")}
        }

    with zipfile.ZipFile(path) as archive:
        return keys(json.loads(archive.read("manifest.json"))["content"], "")


def test_a_change_of_fields_needs_a_new_format(tmp_path):
    for path in RELEASED:
        if path.parent.name == f"format-{storage.VERSION}":
            cj.load(path).save(tmp_path / "again")
            assert stored_names(tmp_path / "again") == stored_names(path)

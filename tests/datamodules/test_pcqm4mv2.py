import gzip
import io
import os
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from rdkit import Chem

from datamodules import PCQM4Mv2DataModule, pcqm4mv2_download, pcqm4mv2_selection
from datamodules.pcqm4mv2_download import TABLE, URL
from qgnn.errors import InputError

ROWS = """idx,smiles,homolumogap
0,CCO,7.5
1,OCC,7.6
2,CCN,
3,C1CC,5.0
4,CC.O,5.0
5,CCBr,5.0
6,CCCC,5.0
7,[2H]C([H])(Cl)S,6.25
8,CCO,7.7
"""


def put_table(root, text=ROWS):
    (root / TABLE).parent.mkdir(parents=True, exist_ok=True)
    (root / TABLE).write_bytes(gzip.compress(text.encode(), mtime=0))


def select(root, download=False):
    return PCQM4Mv2DataModule(str(root), heavy_atoms=3, download=download).selection


def test_rows_are_left_out_and_counted(tmp_path):
    put_table(tmp_path)
    smiles, gaps, left_out = select(tmp_path)
    assert (smiles, gaps) == (["CCO", "[2H]C([H])(Cl)S"], [7.5, 6.25])
    once = ("unlabelled", "unparsable", "disconnected", "other elements", "other sizes")
    assert left_out == {"repeated": 2, **dict.fromkeys(once, 1)}


def test_the_cache_is_used_until_the_contents_change(tmp_path, mocker):
    scans = mocker.spy(pcqm4mv2_selection, "_select")
    put_table(tmp_path)
    assert select(tmp_path) == select(tmp_path)
    assert scans.call_count == 1
    before = (tmp_path / TABLE).stat()
    put_table(tmp_path, ROWS.replace("7.5", "7.4"))
    os.utime(tmp_path / TABLE, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert select(tmp_path).gaps[0] == 7.4


def test_a_damaged_or_unwritable_cache_does_no_harm(tmp_path, monkeypatch):
    put_table(tmp_path)
    expected = select(tmp_path)
    (entry,) = (tmp_path / "cache/qgnn").iterdir()
    entry.write_text('{"smiles": [')
    assert select(tmp_path) == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))
    assert select(tmp_path) == expected


@pytest.mark.parametrize(
    "content", [b"", b"text", gzip.compress(ROWS.encode(), mtime=0)[:-20], gzip.compress(b"a,b\n", mtime=0)]
)
def test_a_damaged_table_is_named(tmp_path, content):
    put_table(tmp_path)
    (tmp_path / TABLE).write_bytes(content)
    with pytest.raises(InputError, match=r"data\.csv\.gz is damaged"):
        select(tmp_path)


def test_a_root_one_level_too_deep_is_explained(tmp_path):
    put_table(tmp_path)
    with pytest.raises(InputError, match="must be the folder that holds"):
        select(tmp_path / "pcqm4m-v2", download=True)


@pytest.mark.parametrize("download", [False, True])
def test_offline_it_says_which_file_goes_where(tmp_path, download):
    with pytest.raises(InputError, match=r"pcqm4m-v2\.zip") as refusal:
        select(tmp_path, download)
    assert str(tmp_path / TABLE) in str(refusal.value)


@pytest.fixture
def server(monkeypatch):
    """OGB's archive on loopback. ``server.sent`` cuts the reply short."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(TABLE.as_posix(), gzip.compress(ROWS.encode(), mtime=0))
        files.writestr("pcqm4m-v2/RELEASE_v1.txt", "release")
        files.writestr("pcqm4m-v2/split_dict.pt", "theirs")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(archive.getvalue())))
            self.end_headers()
            self.wfile.write(archive.getvalue()[: self.server.sent])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sent, server.requests = None, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pcqm4mv2_download, "URL", f"http://127.0.0.1:{server.server_port}/pcqm4m-v2.zip")
        yield server
        server.shutdown()


def test_a_download_happens_once_and_keeps_the_users_files(tmp_path, server):
    own = tmp_path / "pcqm4m-v2/split_dict.pt"
    own.parent.mkdir()
    own.write_text("mine")
    assert select(tmp_path, download=True).gaps == select(tmp_path, download=True).gaps == [7.5, 6.25]
    assert server.requests == 1
    assert own.read_text() == "mine"
    assert (own.parent / "RELEASE_v1.txt").exists()
    assert sys.modules["ogb.version"].check_outdated is None


def test_an_interrupted_download_leaves_nothing_and_can_be_repeated(tmp_path, server):
    root = tmp_path / "root"
    server.sent = 300
    with pytest.raises(InputError, match="could not be downloaded"):
        select(root, download=True)
    assert list(root.iterdir()) == []
    server.sent = None
    assert select(root, download=True).gaps == [7.5, 6.25]


@pytest.mark.skipif("QGNN_PCQM4MV2_ROOT" not in os.environ, reason="QGNN_PCQM4MV2_ROOT is not set")
def test_rows_agree_with_ogbs_own_loader(monkeypatch):
    root = os.environ["QGNN_PCQM4MV2_ROOT"]
    # Without these two files ogb's loader would prompt or download.
    assert Path(root, TABLE).exists() and Path(root, "pcqm4m-v2/RELEASE_v1.txt").exists()
    monkeypatch.setitem(sys.modules, "outdated", None)
    from ogb.lsc import PCQM4Mv2Dataset

    theirs = PCQM4Mv2Dataset(root, only_smiles=True)
    assert theirs.url == URL
    expected = {}
    for smiles, gap in zip(theirs.graphs, theirs.labels, strict=True):
        molecule = Chem.MolFromSmiles(smiles)
        if molecule is None or gap != gap or "." in smiles or molecule.GetNumHeavyAtoms() != 9:
            continue
        if {atom.GetSymbol() for atom in molecule.GetAtoms()} <= {"C", "N", "O", "F", "S", "Cl", "H"}:
            expected.setdefault(Chem.MolToSmiles(Chem.RemoveAllHs(molecule), isomericSmiles=False), gap)

    data = PCQM4Mv2DataModule(root, n_train=320, download=False)
    assert len(data.selection.smiles) == len(expected)
    assert len(expected) + sum(data.selection.left_out.values()) == len(theirs)
    for split, count in {"train": 320, "test": 1500}.items():
        samples = data.samples(split)
        assert len(samples) == count
        assert samples.targets.tolist() == pytest.approx([expected[s] for s in samples.inputs.smiles])

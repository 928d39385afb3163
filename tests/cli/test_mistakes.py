"""Each mistake gets one line that names its cause, and changes no file."""

import sys
from pathlib import Path

import pytest

FILES = {
    "empty.csv": "",
    "words.csv": "a,b\nx,y\nz,w\n",
    "one.csv": "a,b\n1.5,2\n",
    "typo.csv": "a,b\n1,2\n3,4\n5,6O\n7,9\n",
    "total.csv": "name,a\nx,1\ny,2\nz,4\nTotal,7\n",
    "odd.csv": "a,w,same,none\n1,1,x,\n2,-1,x,\n4,2,x,\n",
    "huge.csv": "a\n1\n2\n1e200\n",
    "pairs.csv": "a,visitor\n" + "".join(f"{i % 7},v{i // 2}\n" for i in range(400)),
    "tail.csv": "a,note\n" + "".join(f"{i % 7},n{max(i, 250)}\n" for i in range(400)),
    "other.json": "{}",
}
MISTAKES = {
    "fit nowhere.csv": "cannot read nowhere.csv: No such file",
    "fit empty.csv": "empty.csv",
    "fit words.csv": "words.csv has no numeric columns",
    "fit one.csv": "one.csv has 1 row to fit",
    "fit typo.csv": "typo.csv, line 4, column 'b': '6O' is not a finite number",
    "fit total.csv": "(0 keeps them all) (--footer)",
    "fit huge.csv": "huge.csv, line 4, column 'a': '1e200' is too large",
    "fit odd.csv --weights w": "odd.csv, line 3, column 'w': a weight must be 0 or more, not '-1'",
    "fit odd.csv --label none": "the column 'none' holds no labels",
    "fit odd.csv --columns a,none": "Every cell is blank in column 'none'",
    "fit people.csv --label gender": "no column 'gender'; it has 'Sex'",
    "fit people.csv -k 0": "-k takes a number from 1 up",
    "fit people.csv -k 5-2": "-k takes a number from 1 up",
    "fit people.csv -k two": "-k takes a number from 1 up",
    "fit people.csv -k 1-99999": "search at most 1,000",
    "fit people.csv -k 115": "people.csv has 114 rows to fit; -k 115 needs 115",
    "fit people.csv --holdout 0.999": "has 1 row to fit after --holdout 0.999; a fit needs 2",
    "classify people.csv --label Sex -k 3 --holdout 0.999": "after --holdout 0.999; -k 3 needs 3",
    "fit people.csv --seed -1": "--seed takes a number from 0 up; not -1",
    "fit people.csv --bootstrap 1": "--bootstrap takes a number from 2 up; not 1",
    "fit people.csv --pca 0": "--pca takes a number from 1 up; not 0",
    "fit people.csv --footer -1": "--footer takes a number from 0 up; not -1",
    "sample other.json -n 0": "-n takes a number from 1 up; not 0",
    "fit people.csv --covariance round": "--covariance takes spherical",
    "fit people.csv --holdout 40": "--holdout takes a share between 0 and 1",
    "fit people.csv --holdout 0.001": "leaves none to test",
    "fit people.csv --pca 4": "at most 3 principal axes",
    "fit people.csv --method dp -k 1-5": "--method dp takes one -k",
    "fit people.csv --method dp --covariance VEV": "--method dp takes one -k",
    "fit people.csv --method dp --bootstrap 9": "--bootstrap works with --method em only",
    "fit people.csv --model m.json --assign ./people.csv": "would replace the input people.csv",
    "fit people.csv --model people.csv": "would replace the input people.csv",
    "fit people.csv --model out.csv --assign ./out.csv": "--model and --assign would both write",
    "fit people.csv --assign - --json": "would both write to standard output",
    "fit people.csv --model -": "--model needs the name of a file",
    "fit people.csv --model m.json --assign no/out.csv": "there is no folder no",
    "fit people.csv --assign out.doc": "use .csv",
    "fit people.csv --plot out.gif": "--plot writes .png or .svg or .pdf",
    "fit people.csv --report out.pdf": "--report writes .html",
    "classify odd.csv --label same": "needs two classes or more",
    "classify blobs.csv --label x1": "look like measurements",
    "classify pairs.csv --label visitor": "200 different labels on 400 rows",
    "classify tail.csv --label note": "150 different labels on 400 rows",
    "classify people.csv --label Sex --covariance full,diag": "classify takes one --covariance",
    "classify people.csv --label Sex --predict people.csv": "--predict and --out go together",
    "classify people.csv --label Sex --predict blobs.csv --out blobs.csv": "replace the input",
    "classify people.csv --label Sex --predict blobs.csv --out o.csv": "no column 'Height(cm)'",
    "classify people.csv --label Sex --validate people.csv --holdout 0.2": "choose one",
    "classify - --label Sex --validate -": "only one table can come from standard input",
    "predict people.csv other.json": "people.csv is not a gaussmix model file",
    "predict other.json people.csv --out other.json": "cannot write other.json",
    "sample other.json": "other.json is JSON, but not a gaussmix model file",
    "show nowhere.json": "cannot read nowhere.json",
}


def folder():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(("line", "cause"), MISTAKES.items(), ids=MISTAKES)
def test_mistake(gaussmix, line, cause):
    for name, text in FILES.items():
        Path(name).write_text(text)
    before = folder()
    assert cause in gaussmix.error(line)
    assert folder() == before


def test_a_stray_cell_in_new_rows_is_named(gaussmix):
    gaussmix("fit people.csv -k 1 --label Sex --model m.json")
    Path("new.csv").write_text("Height(cm),Weight(kg)\n170,60\n17O,61\n")
    assert gaussmix.error("predict m.json new.csv --out out.csv") == (
        "error: new.csv, line 3, column 'Height(cm)': '17O' is not a finite number; "
        "correct or empty the cell"
    )
    assert not Path("out.csv").exists()


def test_cuda_without_the_extra_never_falls_back(gaussmix, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    gaussmix("fit people.csv -k 2-3 --covariance tied --scale minmax --model m.json")
    for line in ("fit people.csv", "classify people.csv --label Sex", "predict m.json people.csv"):
        assert "gaussmix[gpu]" in gaussmix.error(f"{line} --device cuda")

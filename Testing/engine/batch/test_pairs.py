import pytest

from usreg import InputError
from usreg.batch.pairs import read_pairs

FORMS = {
    "plain": "fixed,moving\na.nrrd,før 1.nrrd\na.nrrd,c.nrrd\n",
    "BOM and CRLF": "\ufefffixed,moving\r\na.nrrd,før 1.nrrd\r\na.nrrd,c.nrrd",
    "semicolons": "sep=;\nfixed;moving\na.nrrd;før 1.nrrd\na.nrrd;c.nrrd\n",
    "tabs": "fixed\tmoving\na.nrrd\tfør 1.nrrd\na.nrrd\tc.nrrd\n",
    "case, spaces and quotes": ' Fixed , MOVING\n a.nrrd , "før 1.nrrd"\n"a.nrrd",c.nrrd \n',
    "empty rows": "\n\nfixed,moving\n,\na.nrrd,før 1.nrrd\n\n  \na.nrrd,c.nrrd\n,\n",
    "extra columns": 'id,moving,note,fixed,\n1,før 1.nrrd,"one; two, three",a.nrrd,\n2,c.nrrd,,a.nrrd\n',
    "title": "Pairs: fixed, moving and notes;;\n;;\nfixed;moving;\na.nrrd;før 1.nrrd;\na.nrrd;c.nrrd;\n",
}


def listed(tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_pairs(tmp_path / "pairs.csv")


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_pairs(tmp_path, form):
    pairs = listed(tmp_path, FORMS[form])
    assert [pair.paths for pair in pairs] == [
        [tmp_path / "a.nrrd", tmp_path / name] for name in ("før 1.nrrd", "c.nrrd")
    ]
    assert [pair.stem for pair in pairs] == [pair.stem for pair in listed(tmp_path, FORMS["plain"])]


def test_frames_and_spacings(tmp_path):
    (pair,) = listed(tmp_path, "fixed,moving,Moving Frame,fixed_spacing\na,b,3,0.5x0.5x0.7\n")
    fixed, moving = (pair.choice(role, default_spacing="0.9") for role in ("fixed", "moving"))
    assert (fixed.frame, fixed.spacing, moving.frame, moving.spacing) == ("", "0.5x0.5x0.7", "3", "0.9")


def test_transform_names_differ_and_stay_inside_the_folder(tmp_path):
    rows = ["a,1/m.nrrd", "a,2/m.nrrd", "b,1/m.nrrd", "a,1/M.nrrd", "a,../../m.nrrd", "a,/", "a," + "m" * 300]
    names = [pair.stem for pair in listed(tmp_path, "\n".join(["fixed,moving", *rows]))]
    assert len({name.lower() for name in names}) == len(rows)
    assert all("/" not in name and len(name) < 100 for name in names)
    assert names[0].startswith("1-m-")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row names"),
        ("a.nrrd,b.nrrd\n", "no row names"),
        ("fixed,moving\n", "lists no pairs"),
        ("fixed,moving,Moving\na,b,c\n", "two columns are called moving"),
        ("fixed,moving\na,før\n".encode("cp1252"), "Windows code page.*CSV UTF-8"),
        ("fixed\tmoving\r\na\tb\r\n".encode("utf-16"), "UTF-16.*CSV UTF-8"),
    ],
)
def test_a_list_that_cannot_be_used(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"pairs.csv: .*{cause}"):
        listed(tmp_path, text)


def test_the_second_image_decides_the_task(tmp_path):
    rows = listed(tmp_path, "fixed,moving,CT,sequence,US,phase\na,b,yes,,,diastole\na,,c,,,\n,,c,,u,\na,,,s,,\n")
    assert [(row.task, [path.name for path in row.paths]) for row in rows] == [
        ("register", ["a", "b"]),
        ("locate", ["a", "c"]),
        ("locate", ["u", "c"]),
        ("track", ["a", "s"]),
    ]
    assert rows[0].own == [("CT", "yes"), ("phase", "diastole")]
    assert len({row.stem for row in rows}) == 4


def test_a_pairs_name_is_the_one_in_earlier_folders(tmp_path):
    assert listed(tmp_path, "fixed,moving,patient\na.nrrd,1/m.nrrd,P1\n")[0].stem == "1-m-ca5249be"


def test_backslashes_and_a_number_that_its_decimal_comma_has_split(tmp_path):
    good, split = listed(tmp_path, 'fixed,moving,moving_spacing\nus\\a,b,"1,5"\na,b,1,5\n')
    assert good.paths[0] == tmp_path / "us" / "a"
    with pytest.raises(InputError, match="more cells than the header"):
        split.check()

"""Tables with a row for each view."""

import numpy as np
import pandas as pd
import pytest

from tests.data_pipelines.importing.inputs import (
    assert_import_refused,
    imported,
    nerf,
    numbers_by_split,
    numbers_of,
)

HEADER = "episode,step,image,x,y,z,qw,qx,qy,qz"


def table(folder, header, *rows, name="views.csv"):
    """Each row is given without its pose."""
    nerf(folder, {n: {} for n in range(4)}).joinpath("transforms.json").unlink()
    lines = [
        f"{episode},{step},images/{n}.png,0,0,{n},1,0,0,0{more}" for episode, step, n, more in rows
    ]
    (folder / name).write_text("\n".join([header, *lines]))
    return folder


def test_a_table_with_quaternions_gaps_and_actions(tmp_path):
    folder = nerf(tmp_path / "in", {n: {} for n in range(3)})
    half = str(0.5**0.5).replace(".", ",")
    (folder / "views.csv").write_text(
        "Rig 2\nEpisode;Step;Image;X;Y;Z;QW;QX;QY;QZ;Action_push\n"
        f"a;30;images\\1.png;1;2;3;{half};0;0;{half};0,5\n"
        "a;20;;;;;;;;;-1\n\n"
        "a;10;images/0.png;0;0;0;1;0;0;0;0\n"
        "b;10;images/2.png;0;0;1;1;0;0;0;2\n"
    )
    _, episodes = imported(folder / "views.csv", "--field_of_view=90")
    [first], [second] = episodes.values()
    assert (numbers_of(first), numbers_of(second)) == ([[0], [], [1]], [[2]])
    assert first["action"][:, 0].tolist() == [0, -1, 0.5]
    assert np.allclose(
        first["x"][2, 0], [0, -1, 0, 1, 1, 0, 0, 2, 0, 0, 1, 3, *[0.5] * 4], atol=1e-6
    )


def test_an_episode_that_is_named_on_its_first_row_only_is_refused(tmp_path):
    rows = [("a", 0, 0, ""), ("", 1, 1, ""), ("b", 0, 2, ""), ("", 1, 3, "")]
    cause = "views.csv: Row 3, column 'episode'"
    assert_import_refused(
        table(tmp_path / "in", HEADER, *rows), cause, tmp_path, "--field_of_view=90"
    )


def test_the_summary_names_the_columns_and_rows_that_were_left_out(tmp_path, capsys):
    rows = [("a", 0, 0, ",1,,0.5"), ("a", 5, 1, ",2,,0.5")]
    folder = table(tmp_path / "in", f"{HEADER},Reward,,action", *rows)
    with (folder / "views.csv").open("a") as file:
        file.write("\n,,,,,,,,,,,,\nTotal,,,,,,,,,,3,,")
    assert numbers_by_split(folder, "--field_of_view=90") == ([0], [1])
    read, left_out = capsys.readouterr().out.split("Left out:")
    assert "step column of: 5\n" in read
    assert "does not use: Reward\n" in left_out
    assert f"neither step nor image: 5 of {folder / 'views.csv'}\n" in left_out


@pytest.mark.parametrize("save", ["to_excel", "to_parquet"])
def test_a_workbook_or_parquet_file_reads_as_its_csv(save, tmp_path):
    folder = table(tmp_path / "in", HEADER, ("a", 1, 0, ""), ("a", 0, 1, ""), ("b", 0, 2, ""))
    file = folder / {"to_excel": "views.xlsx", "to_parquet": "views.parquet"}[save]
    getattr(pd.read_csv(folder / "views.csv"), save)(file, index=False)
    [train], [test] = imported(file, "--field_of_view=90")[1].values()
    assert (numbers_of(train), numbers_of(test)) == ([[1], [0]], [[2]])


def test_a_number_that_can_be_read_in_two_ways_needs_the_decimal_mark(tmp_path):
    file = table(tmp_path / "in", f"{HEADER},action", ("a", 0, 0, ",1.250")) / "views.csv"
    file.write_text(file.read_text().replace(",", ";"))
    assert_import_refused(file, "--decimal", tmp_path, "--field_of_view=90")
    [episode] = imported(file, "--field_of_view=90", "--decimal=comma")[1]["train"]
    assert episode["action"].tolist() == [[1250]]


def test_half_a_lens_is_refused(tmp_path):
    folder = table(tmp_path / "in", f"{HEADER},fy", ("a", 0, 0, ",9"))
    assert_import_refused(folder, "'fx'", tmp_path, "--field_of_view=90")


def test_tables_whose_actions_are_in_different_orders_are_refused(tmp_path):
    table(tmp_path / "in", f"{HEADER},action_u,action_v", ("a", 0, 0, ",1,2"), name="a.csv")
    table(tmp_path / "in", f"{HEADER},action_v,action_u", ("b", 0, 1, ",2,1"), name="b.csv")
    assert_import_refused(tmp_path / "in", "action columns", tmp_path, "--field_of_view=90")

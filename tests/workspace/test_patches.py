import os
import random
import shutil

import pytest

from tests.workspace.helpers import commit, git, put

POEM = "".join(f"line {n} of the poem\n" for n in range(20))


@pytest.fixture
def project(tmp_path):
    return commit(tmp_path / "project", {"a": "one\ntwo\n", "poem": POEM, "empty": ""})


@pytest.fixture
def patches(project, snapshots):
    """Gives the patches since the test began, by path."""
    before = snapshots.take(project)
    return lambda *paths: dict(snapshots.patches(before, snapshots.take(project), paths or None))


def test_an_edit_reads_as_git_writes_it(project, patches):
    put(project, {"a": "one\n2"})
    hunk = "@@ -1,2 +1,2 @@\n one\n-two\n+2\n\\ No newline at end of file\n"
    assert patches() == {"a": "diff --git a/a b/a\n--- a/a\n+++ b/a\n" + hunk}


def test_modes_empty_files_links_and_binary_files_show(project, patches):
    (project / "a").chmod(0o755)
    (project / "empty").unlink()
    (project / "link").symlink_to("a")
    put(project, {"image": b"\0\1", "blank": ""})
    shown = {path: text.splitlines()[1:] for path, text in patches().items()}
    assert shown["a"] == ["old mode 100644", "new mode 100755"]
    assert (shown["empty"], shown["blank"]) == (["deleted file mode 100644"], ["new file mode 100644"])
    assert {"new file mode 120000", "+a"} < set(shown["link"])
    assert shown["image"] == ["new file mode 100644", "Binary files /dev/null and b/image differ"]
    assert list(patches("a", "poem")) == ["a"]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("a\nb\n", "a\r\nb\r\n", " line endings: LF -> CRLF"),
        ("a\r\nb\r\n", "a\r\nb\n", " line endings: CRLF -> 1 CRLF and 1 LF"),
        ("", "a\r\n", " line endings: CRLF"),
        ("a\r\nb", "c\r\nb", ""),
    ],
)
def test_a_change_of_line_endings_is_told_in_words(project, snapshots, old, new, told):
    [patch] = snapshots.patches(*(snapshots.take(put(project, {"a": text})) for text in (old, new)))
    assert patch.text.split("\n")[3].endswith(" @@" + told)


def test_a_file_is_renamed_if_half_of_it_stays(project, patches):
    (project / "a").rename(project / "b")
    (project / "poem").unlink()
    put(project, {"verse": POEM.replace("line 3", "LINE 3")})
    assert list(shown := patches()) == ["b", "verse"]
    assert shown["b"] == "diff --git a/a b/b\nrename from a\nrename to b\n"
    assert "rename from poem\n" in shown["verse"]
    assert "+LINE 3" in shown["verse"]
    put(project, {"verse": POEM.upper()})
    assert list(patches()) == ["b", "poem", "verse"]


def test_no_setting_of_git_changes_a_patch(project, patches, tmp_path, monkeypatch):
    put(project, {"poem": POEM.replace("line 9", "line nine")})
    plain = patches()
    home = put(tmp_path / "home", {".config/git/attributes": "* -diff\n"})
    put(home, {".gitconfig": "[diff]\ncontext = 0\nnoprefix\nexternal = true\n[color]\nui = always\n"})
    for name, value in {"HOME": home, "GIT_CONFIG_GLOBAL": home / ".gitconfig", "GIT_DIFF_OPTS": "-u0"}.items():
        monkeypatch.setenv(name, str(value))
    assert patches() == plain


def test_without_the_git_program_an_edit_replaces_every_line(project, patches, monkeypatch):
    put(project, {"a": "one\n2\n"})
    monkeypatch.setenv("PATH", "")
    assert patches()["a"].endswith("@@ -1,2 +1,2 @@\n-one\n-two\n+one\n+2\n")


def test_two_edits_in_a_large_repetitive_file_make_a_small_patch(project, snapshots):
    lines = "a\nb\n" * 100_000
    [patch] = snapshots.patches(*(snapshots.take(put(project, {"a": text})) for text in (lines, f"x\n{lines}y\n")))
    assert len(patch.text) < 200


def test_text_that_is_not_utf8_is_shown_with_escapes(project, patches):
    put(project, {os.fsdecode(b"caf\xe9"): b"caf\xe9\n"})
    text = patches("caf\\xe9")["caf\\xe9"]
    assert text.endswith('+++ "b/caf\\351"\n@@ -0,0 +1 @@\n+caf\\xe9\n')


def test_content_that_was_never_kept_comes_from_the_commit_only_if_it_matches(project, snapshots, tmp_path):
    commit(project, {".gitattributes": "a eol=crlf\n"})
    before = snapshots.take(put(project, {"a": "one\r\ntwo\r\n", "empty": "uncommitted\n"}))
    shutil.rmtree(tmp_path / "state/content")
    after = snapshots.take(put(project, dict.fromkeys(["a", "poem", "empty"], "new\n")))
    assert all("not kept" in text for _, text in snapshots.patches(before, after))
    shown = dict(snapshots.patches(before, after, checkout=project, commit=snapshots.head(project)))
    assert ("-two\r\n" in shown["a"], "-line 0" in shown["poem"], "not kept" in shown["empty"]) == (True, True, True)


def test_a_lost_record_never_reads_as_no_change(project, snapshots):
    now = snapshots.take(project)
    assert [patch.path for patch in snapshots.patches("0" * 64, now)] == ["."]
    [edit] = snapshots.edits("0" * 64, now, snapshots.changed("0" * 64, now))
    assert edit.old != edit.new


@pytest.mark.parametrize("seed", range(10))
def test_git_applies_the_patches_between_any_two_trees_of_text(snapshots, tmp_path, seed):
    chance = random.Random(seed)
    names = ["a", "b c", 'q"', "t\tab", "é", "back\\slash", "n\nl", "-x", "d/e", "d/f g", os.fsdecode(b"\xff"), "x/y"]
    lines = ["a\n", "b\r\n", "\n", "-- a\n", "@@ -1 +1 @@\n", "diff --git a/old/0 b/new/0\n", "\\ x\n", "é\f\r", POEM]

    def tree(root):
        for name in chance.sample(names + [f"many/{n}" for n in range(150 * (seed == 0))], 8 + 150 * (seed == 0)):
            put(root, {name: "".join(chance.choices(lines, k=chance.randrange(6)))})
            (root / name).chmod(chance.choice([0o644, 0o644, 0o755]))
            if chance.random() < 0.2:
                (root / name).unlink()
                (root / name).symlink_to(chance.choice(["gone", "lost"]))
        return snapshots.take(root)

    before, after = tree(tmp_path / "old"), tree(tmp_path / "new")
    put(tmp_path, {"patch": "".join(patch.text for patch in snapshots.patches(before, after))})
    git(tmp_path / "old", "apply", "../patch")
    assert snapshots.changed(snapshots.take(tmp_path / "old"), after) == ()

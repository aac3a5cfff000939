from tests.drawing import gallery
from tests.drawing.svg import elements


def meaning(files):
    return {name: elements(data) if name.endswith(".svg") else data.splitlines() for name, data in files.items()}


def test_the_diagrams_folder_is_up_to_date():
    kept = {file.name: file.read_bytes() for file in gallery.FOLDER.iterdir()}
    assert meaning(kept) == meaning(gallery.files()), "run: python -m tests.drawing.gallery"

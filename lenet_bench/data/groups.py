"""Groups: the images of one subject, and copies of one image, which no split may part."""

import re

import numpy as np

from lenet_bench.data.copies import copy_pairs
from lenet_bench.data.splits import Examples
from lenet_bench.data.subsets import Numbers
from lenet_bench.errors import SettingError
from lenet_bench.notices import counted

FOLDERS = "folders"
"""The column that holds each picture's subfolder."""
_SUBJECTS = ("patient", "subject", "writer", "person", "group")
"""If there are columns for several, the first of these counts."""


def subject_word(column: str) -> str | None:
    """The kind of subject that a column identifies, as `PatientID` does and `patient_age` not."""
    ending = "s?(id|uid|idx|index|no|nr|num|number|name|code|key)?s?"
    letters = re.sub(r"[\W_]", "", column.lower())
    return next((word for word in _SUBJECTS if re.fullmatch(f"(id)?{word}{ending}", letters)), None)


def subject_columns(*parts: Examples) -> dict[str, bool]:
    """The columns of subjects, best first, and whether any class has more than one of them.

    If none has, as with faces that are labelled by person, the subjects cannot be kept apart.
    """
    labels, found = np.concatenate([part.labels for part in parts]), {}
    for column in (c for word in _SUBJECTS for c in parts[0].columns if subject_word(c) == word):
        values = np.concatenate([part.columns[column] for part in parts])
        if (known := values >= 0).any():
            pairs = np.unique(values[known] * (labels.max() + 1) + labels[known])
            found[column] = len(pairs) > len(np.unique(labels[known]))
    return found


def find_groups(name: str, examples: Examples, group_by: str) -> tuple[Numbers | None, list[str]]:
    """Each image's group, or None if all stand alone, and sentences on what was found.

    Groups are numbered in the order of their first images. Raises `SettingError`.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links, notes = {}, []
    if column := _subject_column(name, examples, group_by):
        known = np.flatnonzero(examples.columns[column] >= 0)
        firsts = known[_firsts(examples.columns[column][known])]
        cause = "their folders" if column == FOLDERS else f'"{column}"'
        links[cause] = np.stack([firsts, known])[:, firsts != known]
        if blank := len(examples) - len(known):
            notes.append(f"{name} has {counted(blank, 'image')} that {cause} cannot group.")
    links["exact copies"], links["near copies"] = copy_pairs(examples.images, examples.labels)
    pairs = np.concatenate(list(links.values()), axis=1)
    if not pairs.size:
        return None, notes
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(len(examples),) * 2)
    components = connected_components(graph, directed=False)[1]
    _, groups, sizes = np.unique(_firsts(components), return_inverse=True, return_counts=True)
    causes = " and by ".join(cause for cause, found in links.items() if found.size)
    found = (
        f"{sizes[sizes > 1].sum():,} of the {len(examples):,} images of {name} form "
        f"{counted(int((sizes > 1).sum()), 'group')}, found by {causes}; the largest has "
        f"{sizes.max():,}."
    )
    return groups, [found, *notes]


def _firsts(values: Numbers) -> Numbers:
    """For each value, the index at which it first occurs."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def _subject_column(name: str, examples: Examples, group_by: str) -> str | None:
    columns = examples.columns
    if group_by in columns:
        return group_by
    if group_by != "auto":
        lack = "subfolders in its classes" if group_by == FOLDERS else f'column "{group_by}"'
        choices = ", ".join(["auto", *columns])
        raise SettingError(f"{name} has no {lack}; group_by may be {choices} or none", "group_by")
    return next((column for column, usable in subject_columns(examples).items() if usable), None)

"""The version of the code behind each kind of stored result.

Raise a number whenever a change makes that code give another result for the same input. Every key that depends on
the kind then changes, so old and new results never mix.
"""

from collections.abc import Mapping

CODE_VERSIONS = {
    "unpack": 1,  # sources/archives.py, sources/tfrecords.py
    "decode": 1,  # photos/decode.py, convert/inspect.py: the records, and the rejections
    "index": 1,  # convert: each photo's status
    "near_duplicates": 1,
    "split": 1,
    "analysis": 1,  # transform: the counts and statistics
    "graph": 2,  # photos/graph.py: the served model's preprocessing
    "embed": 1,  # photos/pixels.py and models/: a record's features
    "train": 1,
    "evaluate": 1,
    "export": 2,  # export/, photos/admission.py
    "compare": 1,  # publish/compare.py
}


def code_tag(*kinds: str, versions: Mapping[str, int] = CODE_VERSIONS) -> str:
    """A suffix for keys and folder names. Version 1 adds nothing, since the first keys had no version."""
    return "".join(f"-{kind}{versions[kind]}" for kind in kinds if versions.get(kind, 1) > 1)

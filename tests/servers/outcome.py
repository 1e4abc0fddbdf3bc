"""Diagnoses and incidents in a form that compares across sites, runs and stores."""

from typing import NamedTuple

import orjson
import pytest

from cpsnet.schema.documents import DIAGNOSES, INCIDENTS


class Outcome(NamedTuple):
    diagnoses: list[dict]
    incidents: list[dict]

    @classmethod
    def of(cls, diagnoses, incidents):
        return cls(
            sorted(map(_anonymous, diagnoses), key=lambda d: (d["@timestamp"], d["host"]["name"])),
            sorted(map(_anonymous, incidents), key=lambda d: (d["@timestamp"], d["message"])),
        )

    @classmethod
    def of_documents(cls, documents):
        latest = {(document.index, document.id): document.source for document in documents}
        return cls.of(
            *(
                [orjson.loads(source) for (index, _), source in latest.items() if name in index]
                for name in (DIAGNOSES, INCIDENTS)
            )
        )

    @classmethod
    def of_folder(cls, folder):
        files = (folder / f"{name}.jsonl" for name in cls._fields)
        return cls.of(*(map(orjson.loads, file.read_bytes().splitlines()) for file in files))

    def assert_equals(self, expected):
        """All is equal, but for confidences, which agree to 1e-4."""
        assert expected.diagnoses
        for ours, theirs in zip(self, expected, strict=True):
            for one, other in zip(ours, theirs, strict=False):
                confidence = other["cpsnet"]["confidence"]
                near = confidence and pytest.approx(confidence, abs=1e-4)
                assert one == other | {"cpsnet": other["cpsnet"] | {"confidence": near}}
            assert len(ours) == len(theirs)


def _anonymous(document):
    """Without what names its site, its run and its arrival."""
    for group, name in (
        ("observer", "name"),
        ("event", "id"),
        ("event", "ingested"),
        ("cpsnet", "run"),
        ("cpsnet", "replay"),
    ):
        document[group].pop(name, None)
    return document

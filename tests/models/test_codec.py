"""What is stored reads back as it was, and never as a default."""

import json

import pytest

from models import rows
from models.codec import decode, to_text
from planners.domain.catalog import JobSpec
from planners.domain.desired import DiskSpec
from planners.domain.disks import Disk
from planners.domain.specs import InstalledJob, Software
from planners.domain.state import Condition, ConditionStatus, DeploymentRecord
from planners.errors import DirectorError

RECORD = DeploymentRecord(
    "demo", conditions={"up": Condition("up", ConditionStatus.MET, 1, "", "")}, outputs={"any": [{"shape": "secret"}]}
)
SOFTWARE = Software("web", (InstalledJob(JobSpec("web", "1"), {}),), ())


@pytest.mark.parametrize("value", [RECORD, SOFTWARE])
def test_a_value_reads_back(value):
    assert decode(json.loads(to_text(value)), type(value)) == value


@pytest.mark.parametrize(
    ("value", "old", "new", "fault"),
    [
        (RECORD, '"deleting":false,', "", "DeploymentRecord .* 'deleting' is missing"),
        (RECORD, '"deleting"', '"more":1,"deleting"', "DeploymentRecord .* 'more' is unknown"),
        (RECORD, '"met_with"', '"was"', "Condition .* 'met_with' is missing, 'was' is unknown"),
        (RECORD, '"name":"demo",', "", "DeploymentRecord .* `name`"),
        (SOFTWARE, '"has_schema"', '"schema"', "JobSpec .* 'has_schema' is missing"),
    ],
)
def test_a_missing_or_unknown_field_is_an_error_at_any_depth(value, old, new, fault):
    with pytest.raises(DirectorError, match=fault):
        decode(json.loads(to_text(value).replace(old, new)), type(value))


@pytest.mark.parametrize("field", ["cpi", "cloud_properties"])
def test_a_renamed_field_in_a_details_column_is_an_error(field):
    *columns, details = rows.disk_row("demo", "instance", rows.CURRENT, Disk("id", DiskSpec(10, {})))
    with pytest.raises(DirectorError, match=f"'{field}' is missing"):
        rows.read_disk((*columns, details.replace(field, "renamed")))

import pytest

from director import Director
from planners import DirectorError


@pytest.mark.parametrize("password", ["x@hunter2", "hunter2/x"])
def test_a_password_that_is_not_escaped_is_refused_without_being_shown(tmp_path, password):
    with pytest.raises(DirectorError, match="%40") as raised:
        Director(tmp_path, database=f"postgresql://director:{password}@127.0.0.1:1/director").deployments()

    assert "hunter2" not in str(raised.value)

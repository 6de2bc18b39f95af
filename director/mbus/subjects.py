"""The subjects that the director and the agents use, and who may use which."""

from typing import Any

DIRECTOR = "default.director.bosh-internal"
_PROOF = "own"


def requests(agent_id: str) -> str:
    return f"agent.{agent_id}"


def heartbeats(agent_id: str) -> str:
    return f"hm.agent.heartbeat.{agent_id}"


def inbox(rpc: str) -> str:
    return f"director.{rpc}.>"


def reply(rpc: str, agent_id: str, request: str, *, as_proof: bool = False) -> str:
    """Returns the subject for the reply to a request.

    With `as_proof`, only an agent that has replaced its bootstrap certificate may answer on it.
    """
    return f"director.{rpc}.{agent_id}.{request}" + (f".{_PROOF}" if as_proof else "")


def director_permissions() -> dict[str, Any]:
    return {"publish": [requests("*")], "subscribe": [inbox("*"), heartbeats("*")]}


def agent_permissions(agent_id: str, is_bootstrap: bool) -> dict[str, Any]:
    reports = [heartbeats(agent_id), f"hm.agent.alert.{agent_id}", f"hm.agent.shutdown.{agent_id}"]
    proof = [] if is_bootstrap else [reply("*", agent_id, "*", as_proof=True)]
    return {"publish": [*reports, reply("*", agent_id, "*"), *proof], "subscribe": [requests(agent_id)]}

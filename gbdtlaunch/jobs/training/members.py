"""The members of an average, as the config of a search's best run lists them."""

from collections.abc import Iterator, Sequence

from ...common.errors import Problem, refuse
from ...common.text import count, listed
from ...config.hyperparameters import read_params
from ...config.spec import MemberSpec, Spec
from ...runtime.job import Member
from ...runtime.objectives.defaults import MEMBER_PARAMS
from ..strategies import requested_strategy

_PLACE = "model.members"


def read_members(spec: Spec) -> list[Member]:
    """The members to train. There are none if another option asks for a single model."""
    members = _listed(spec)
    refuse(list(_problems(members)))
    return [] if spec.tune or _why_single(spec, members) else members


def member_notices(spec: Spec) -> Iterator[str]:
    members = _listed(spec)
    if not spec.tune and (why := _why_single(spec, members)):
        yield f"The config averages {count(len(members), 'model')}. With {why}, this trains one."


def member_facts(members: Sequence[Member]) -> dict[str, str]:
    rounds = ", ".join(str(member.rounds) for member in members)
    return {"Average": f"of {count(len(members), 'model')}, of {rounds} rounds"} if members else {}


def saved_members(members: Sequence[Member]) -> list[MemberSpec] | None:
    return [MemberSpec(rounds=each.rounds, params=each.params) for each in members] or None


def _listed(spec: Spec) -> list[Member]:
    return [Member(read_params(each.params), each.rounds) for each in spec.model.members or ()]


def _problems(members: Sequence[Member]) -> Iterator[Problem]:
    if shared := sorted({name for each in members for name in each.params} - MEMBER_PARAMS):
        cause = f"all the members of an average must have the same {listed(shared)}"
        yield Problem(cause, _PLACE, "Set that under model.params.")


def _why_single(spec: Spec, members: Sequence[Member]) -> str | None:
    """The config's own rounds and parameters are the first member's, until someone changes them."""
    if not members:
        return None
    params = read_params(spec.model.params)
    first, strategy = members[0], requested_strategy(spec)
    changed = [name for name, value in first.params.items() if params.get(name, value) != value]
    rounds = spec.model.rounds if "rounds" in spec.model.model_fields_set else first.rounds
    reasons = {
        f"another {listed(changed)}": changed,
        "another number of rounds": params.get("num_round", rounds) != first.rounds,
        "early stopping": params.get("early_stopping_rounds"),
        "booster=dart": params.get("booster") == "dart",
        "--from": spec.model.from_,
        "--vary": spec.sweep and spec.sweep.vary,
        strategy.flags: strategy.has_own_trainer,
    }
    return next((why for why, applies in reasons.items() if applies), None)

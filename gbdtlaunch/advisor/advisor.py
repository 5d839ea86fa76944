"""Probe a Dataset, estimate every option, and recommend one."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ..backends import backend_of, candidate_resources
from ..backends.executors import open_executor
from ..common import text
from ..common.aws import Account
from ..common.errors import Refused
from ..config.spec import ClusterSpec, DataSpec, Spec
from ..data.datasets.dataset import Dataset, is_table
from ..data.datasets.inputs import obtain_dataset, shard_command
from ..jobs.estimates.workload import Resources, Workload
from ..jobs.strategies import Strategy
from ..jobs.training.constraints import with_monotone_keys
from ..jobs.training.params import TrainParams, fit_params, resolve_params
from ..jobs.training.parent import Parent
from ..jobs.training.sizing import bins_of
from ..runs.lineage import implied_by, with_parent, with_template
from ..runs.preset import Applied, Preset, uses_preset
from ..runs.provenance import data_for
from ..runs.refit import for_refit, with_refit
from ..store import open_storage, workspace
from ..store.folder import Folder
from ..store.run_store import RunStore
from .advice import Advice
from .calibration import Calibration, Figures
from .cost_model import forecast
from .probe import Probe, probe
from .recommendation import Option, choose
from .stopping import likely_workload, up_to
from .strategies import alternatives, strategies, with_strategy, workload_with

_MAX_SHARING_CORES = 8  # the most instances offered by default that would share cores
_FEWER_BINS, _NOTICEABLE_SECONDS = 32, 0.3
_DOMINANT_TRAFFIC = 1 / 3  # of the training time


def advise(spec: Spec, store: RunStore) -> Advice:
    """Advise on the instance counts of the spec's sweep, or else those that suit each strategy."""
    cluster, requested = spec.cluster, spec.sweep and spec.sweep.instances
    spec, parent = with_parent(spec, store=store)
    params = resolve_params(spec)
    candidate_resources(spec, params, [1])  # refuse bad options before reading the table
    divisors = params.strategy.shard_divisors(requested or (1,), shards_are_set=False)
    preset = Preset(spec, params) if uses_preset(spec) else None
    dataset = _obtain_locally(spec, params, parent, preset, divisors, store)
    applied = Applied(params, dataset)
    if preset:
        applied = preset.applied_to(dataset, _local_root(spec))
    manifest = applied.dataset.manifest
    params = _with_refit(spec, fit_params(applied.training, manifest), dataset, applied)
    offered = {
        strategy: _candidates(*with_strategy(strategy, spec, params), counts, dataset)
        for strategy, counts in strategies(spec, params, manifest).items()
    }
    candidates = next(iter(offered.values()))
    if cluster.max_cost and any(c.instance_type and not c.usd_per_hour for c in candidates):
        cause = f"the price of {cluster.instance_type} is not in the catalogue"
        raise Refused(cause, "--max-cost", "Give its hourly price with --price.")

    works = {strategy: workload_with(strategy, manifest, params, cluster) for strategy in offered}
    own = next(iter(offered))
    stops = bool(preset and params.early_stopping_rounds)
    probed, calibration = probe(applied.dataset, params, works[own], stops), Calibration(store)
    limits = works
    if stops:
        works = {each: likely_workload(work, probed, calibration) for each, work in limits.items()}

    def figures(strategy: Strategy, resources: Resources) -> Figures:
        likely, most = (
            calibration.estimated(w[strategy], probed, resources) for w in (works, limits)
        )
        return up_to(likely, most) | calibration.measured(works[strategy], resources)

    options = [
        Option(
            resources,
            figures(strategy, resources),
            resources.instances in manifest.instance_counts or not strategy.exchanges_histograms,
            strategy,
        )
        for strategy, its_resources in offered.items()
        for resources in its_resources
    ]
    # If the user asked for another kind of model, the other strategies are only for comparison.
    eligible = [option for option in options if option.strategy == own or not own.changes_model]
    best, why = choose(eligible, cluster.deadline, cluster.max_cost)
    platforms = {option.resources.platform: option.resources for option in options}
    notices = [*applied.notices, *_calibration_notices(platforms.values(), calibration)]
    notices += _notices(cluster, params, candidates[-1], works[own].rounds)
    if uneven := sorted({o.resources.instances for o in options if not o.divides_shards}):
        again = shard_command(dataset, {"shards": None, "instances": list(requested or [])})
        notices.append(
            f"The {text.count(len(manifest.train), 'shard')} cannot be divided among "
            f"{' or '.join(map(str, uneven))} instances. For that, run: {again}"
        )
    suggestions: list[str] = []
    if own.exchanges_histograms and (not best or best.strategy == own):
        by_row = [option for option in options if option.strategy == own]
        suggestions += _suggestions(works[own], probed, dataset, best, by_row)
    if suggestions and cluster.mode == "builtin":
        suggestions[1:1] = [
            f"With --mode script, {other.flags} exchanges none."
            for other in alternatives(params.params)
        ]
    return Advice(dataset, options, best, why, suggestions, notices, probed.seconds, cluster)


def _candidates(
    spec: Spec, params: TrainParams, counts: Sequence[int], dataset: Dataset
) -> list[Resources]:
    requested = spec.sweep and spec.sweep.instances
    return [
        resources
        for resources in candidate_resources(spec, params, counts, dataset)
        if requested or not resources.shared_cores or resources.instances <= _MAX_SHARING_CORES
    ]


def resolve_auto_instances(spec: Spec, store: RunStore) -> tuple[Spec, str]:
    """Replace `instances: auto` with the recommendation. Returns the new spec and the reason."""
    advice = advise(spec, store)
    best = advice.best
    if not best:
        remedy = (
            f"`gbdtlaunch advise --backend {spec.cluster.backend}` shows the choices. "
            "Loosen the limits, or name a count."
        )
        raise Refused(advice.why.removesuffix("."), "--instances auto", remedy)
    chosen = {"instances": best.resources.instances, "instance_type": best.resources.instance_type}
    chosen["distribution"] = best.strategy.distribution
    changes = {
        # The table has been read, and a stream cannot be read again.
        "data": DataSpec(source=advice.dataset.location, to=spec.data.to),
        "cluster": spec.cluster.model_copy(update={**chosen, "auto_instances": False}),
    }
    return spec.model_copy(update=changes), f"Following the advice. {advice.why}"


def _with_refit(spec: Spec, params: TrainParams, given: Dataset, applied: Applied) -> TrainParams:
    """Refit where `train` would, in the mode that it would choose."""
    is_builtin = candidate_resources(spec, params, [1], given)[0].is_builtin
    cluster = spec.cluster.model_copy(update={"mode": "builtin" if is_builtin else "script"})
    return with_refit(params, spec, applied.dataset.manifest, cluster, applied.refits)[0]


def _local_root(spec: Spec) -> Folder:
    """Advice never writes to S3."""
    account, to = Account(spec.cluster.profile, spec.cluster.region), spec.data.to
    return Folder((to and open_storage(to, account).local_path) or workspace.home())


def _obtain_locally(
    spec: Spec,
    params: TrainParams,
    parent: Parent | None,
    preset: Preset | None,
    counts: Sequence[int],
    store: RunStore,
) -> Dataset:
    """Open the Dataset, or shard a table to suit the counts."""
    account, root = Account(spec.cluster.profile, spec.cluster.region), _local_root(spec)
    data = with_template(data_for(spec, account), account, implied_by(spec, parent), store=store)
    exists = not is_table(data.source, account)
    divisors, executor = [1] if exists else counts, partial(open_executor, spec.cluster)
    data = for_refit(with_monotone_keys(data, params.params), spec, params, account)
    data = preset.for_sharding(data, account) if preset else data
    return obtain_dataset(data, divisors, params.task, root, account, None, executor)


def _calibration_notices(platforms: Iterable[Resources], calibration: Calibration) -> Iterator[str]:
    for resources in platforms:
        if runs := calibration.runs_on(resources.platform):
            yield f"Calibrated by {text.count(runs, 'finished run')} on {resources.platform}."
        elif not resources.is_here:
            yield (
                f"Times on {resources.platform} are extrapolated from this machine, and stay so "
                "until a run there has calibrated them."
            )


def _notices(
    cluster: ClusterSpec, params: TrainParams, resources: Resources, likely_rounds: int
) -> Iterator[str]:
    price_notice = backend_of(cluster).planner.price_notice
    if price_notice and resources.usd_per_hour and not cluster.price:
        yield price_notice
    if resources.gbit and not (resources.instance_type or cluster.bandwidth):
        yield f"Links are taken to carry {resources.gbit:g} Gbit/s; --bandwidth gives their speed."
    if likely_rounds < params.rounds:
        yield (
            f"Times and costs are for the {likely_rounds:,} rounds that early stopping is likely "
            f"to take. Their ranges reach the limit of {params.rounds:,}."
        )
    elif params.early_stopping_rounds:
        yield f"Times are for all {params.rounds} rounds. Early stopping may end sooner."
    if params.refit:
        yield "Times, memory and costs cover the refit on all rows."
    if resources.is_here and not resources.gbit:
        yield "These instances share this machine. --backend sagemaker prices AWS's instead."


def _suggestions(
    work: Workload, probed: Probe, dataset: Dataset, best: Option | None, options: Sequence[Option]
) -> Iterator[str]:
    """Suggest how to cut the traffic of the best option, or else of the smallest cluster.

    Where one machine is best, only a change that lets the cluster overtake it is of any use.
    """
    instance_type = (best or options[0]).resources.instance_type
    several = [
        o
        for o in options
        if o.resources.instances > 1 and o.resources.instance_type == instance_type
    ]
    if not several:
        return
    option = best if best and best in several else several[0]
    current = forecast(work, probed, option.resources)
    share = current.exchange / current.train
    if share < _DOMINANT_TRAFFIC or current.exchange < _NOTICEABLE_SECONDS:
        return

    def seconds_with(other: Workload, choice: Option) -> float:
        before, after = (forecast(each, probed, choice.resources) for each in (work, other))
        return choice.seconds + after.train - before.train

    def effect(**changes: int) -> str | None:
        other = work.model_copy(update=changes)
        changed = forecast(other, probed, option.resources)
        cut, saved = current.sent_bytes / changed.sent_bytes, current.exchange - changed.exchange
        if cut <= 1.3 or saved < _NOTICEABLE_SECONDS:
            return None
        gain = f"about {cut:.1f}x, saving about {text.span(saved)}"
        if not best or best is option:
            return gain
        overtakes = seconds_with(other, option) < seconds_with(other, best)
        return f"{gain}, and make it faster than one machine" if overtakes else None

    yield (
        f"On {option.name}, exchanging histograms takes about {share:.0%} of the training time: "
        f"each sends about {text.size(current.sent_bytes)}."
    )
    bins = sum(bins_of(dataset.manifest, _FEWER_BINS))
    if gain := effect(bins=bins, widest_bins=min(work.widest_bins, _FEWER_BINS)):
        yield f"-p max_bin={_FEWER_BINS} would cut that {gain}. Check the loss with a sweep."
    elif work.depth > 2 and (gain := effect(depth=work.depth - 2)):
        yield f"-p max_depth={work.depth - 2} would cut that {gain}, but changes the model more."

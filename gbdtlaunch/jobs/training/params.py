"""Resolves and checks hyperparameters.

`resolve_params` needs no data, so most mistakes are refused before a table is read.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ...common import machine
from ...common.errors import Problem, Refused, refuse
from ...common.text import dotted
from ...config.hyperparameters import UPDATERS, read_params
from ...config.objectives import APPROXIMATE_METRICS, misfits, reported_name
from ...config.relevance import before_data, unused_problems
from ...config.spec import ModelSpec, Spec, Task
from ...data.datasets.manifest import Label, Manifest
from ...runtime.functions.source import Functions
from ...runtime.job import Member
from ...runtime.objectives.labels import GRADES
from ...runtime.objectives.objective import CENSORED_OBJECTIVE, DEFAULT_OBJECTIVES, objective_of
from ...runtime.objectives.scale import TreeSums
from ...runtime.objectives.user_loss import objective_for
from ..strategies import Strategy, requested_strategy
from ..strategies.rows import Rows
from . import refit
from .censoring import censoring_problems
from .constraints import resolve_constraints
from .decision import DecisionOptions
from .functions.checking import function_problems
from .functions.reading import check_unchanged, read_functions
from .label_scale import rounding_problems
from .members import read_members
from .parent import Parent
from .positive_class import positive_class_problems
from .targets import target_problems, vector_leaf_problems

# The hyperparameters that `exact` rejects or ignores, each with the value that turns it off.
_NOT_FOR_EXACT = {
    "colsample_bynode": 1,
    "grow_policy": "depthwise",
    "max_leaves": 0,
    "device": "cpu",
}


@dataclass(frozen=True)
class TrainParams:
    params: dict[str, Any]  # as XGBoost takes them
    rounds: int
    early_stopping_rounds: int | None
    threads: int | None
    # Constraints by column name, which stay valid if the table's columns move.
    given_constraints: dict[str, Any] = field(default_factory=dict)
    strategy: Strategy = field(default_factory=Rows)
    parent: Parent | None = None
    copies: int = 1  # how many times training counts each row
    divides_rows: bool = False  # at the largest instance count
    decision: DecisionOptions = field(default_factory=DecisionOptions)
    functions: Functions = field(default_factory=Functions)
    xgboost: tuple[int, int] | None = None  # the job's version, if it is not the installed one
    refit: bool = False  # the model is then trained again, on the validation rows too
    members: list[Member] = field(default_factory=list)  # to average. `rounds` is the sum of theirs
    # What the preset chose: hyperparameters, among them num_round and early_stopping_rounds.
    chosen: frozenset[str] = frozenset()

    @property
    def without_preset(self) -> "TrainParams":
        params = {name: value for name, value in self.params.items() if name not in self.chosen}
        if "eval_metric" in self.chosen:  # it added the last one, to stop on
            params["eval_metric"] = self.params["eval_metric"][:-1]
        changes: dict[str, Any] = {"params": params, "chosen": frozenset()}
        if "num_round" in self.chosen:
            changes["rounds"] = ModelSpec().rounds
        if "early_stopping_rounds" in self.chosen:
            changes["early_stopping_rounds"] = None
        return replace(self, **changes)

    @property
    def task(self) -> Task | None:
        """The task that the objective implies, if there is one."""
        return objective_of(self.params).task if "objective" in self.params else None

    @property
    def wants_gpu(self) -> bool:
        return bool(self.params.get("device", "cpu") != "cpu")


def resolve_params(spec: Spec) -> TrainParams:
    """Resolve the parameters that need no data, and check them for every instance count."""
    params = read_params(spec.model.params)
    instances = max(spec.instance_counts)
    rounds = spec.model.rounds if "rounds" in spec.model.model_fields_set else None
    rounds = _option_or_param(rounds, "--rounds", params.pop("num_round", None), "num_round")
    nthread = max(params.pop("nthread", 0), 0)  # XGBoost's -1 and 0 leave the choice open
    threads = _option_or_param(spec.cluster.threads, "--threads", nthread, "nthread")
    _resolve_tree_method(params)
    strategy = requested_strategy(spec)
    problems = list(conflicts(params, instances if strategy.exchanges_histograms else 1))
    problems += unused_problems(before_data(params))
    if spec.data.label_upper is not None:
        problems += censoring_problems(params, has_upper=True)
    problems += strategy.problems(params, instances)
    problems += strategy.option_problems(spec)
    decision = DecisionOptions(spec.model.threshold, spec.model.calibrate)
    problems += decision.model_problems(params)
    problems += refit.option_problems(spec, decision, params)
    functions = read_functions(spec.model)
    check_unchanged(functions, (spec.provenance and spec.provenance.functions) or {})
    problems += function_problems(functions, params)
    if spec.cluster.external_memory and (params["tree_method"], params.get("device", "cpu")) != (
        "hist",
        "cpu",
    ):
        cause = "training from disk needs tree_method=hist on a CPU"
        problems.append(Problem(cause, "--external-memory", "Use those, or leave this out."))
    refuse(problems)
    early_stopping_rounds = params.pop("early_stopping_rounds", None)
    params.pop("validate_parameters", None)  # the worker always validates
    params["seed_per_iteration"] = True
    members = read_members(spec)
    return TrainParams(
        params,
        sum(member.rounds for member in members) or rounds or spec.model.rounds,
        early_stopping_rounds,
        threads or None,
        strategy=strategy,
        copies=spec.cluster.factor * strategy.row_copies(instances),
        divides_rows=instances > 1 and not strategy.reads_all_rows,
        decision=decision,
        functions=functions,
        members=members,
        refit=bool(spec.model.refit and not (spec.tune and spec.tune.folds)),  # folds imply it
    )


def _option_or_param(option: int | None, flag: str, param: int | None, name: str) -> int | None:
    if option and param and option != param:
        cause = f"{flag} {option} and {name}={param} disagree"
        raise Refused(cause, f"-p {name}={param}", "Give only one of them.")
    return option or param


def _resolve_tree_method(params: dict[str, Any]) -> None:
    """Set `tree_method` explicitly, as `auto` depends on XGBoost's version and the cluster."""
    methods = {UPDATERS.get(updater) for updater in params.get("updater", [])} - {None}
    if "updater" in params and not methods:
        raise Refused("no updater grows trees", "-p updater", "Set tree_method instead.")
    params.pop("updater", None)
    methods |= {params.get("tree_method", "auto")} - {"auto"}
    if len(methods) > 1:
        cause = "tree_method and updater ask for different methods"
        raise Refused(cause, "-p updater", "Set tree_method alone.")
    params["tree_method"] = methods.pop() if methods else "hist"
    if params["tree_method"] == "gpu_hist":
        if params.setdefault("device", "cuda") == "cpu":
            raise Refused("gpu_hist needs device=cuda", "-p device=cpu", "Use tree_method=hist.")
        params["tree_method"] = "hist"


def conflicts(params: dict[str, Any], instances: int) -> Iterator[Problem]:
    """Hyperparameters that conflict. `instances` is the number that grow each tree together."""
    use_hist = "Use tree_method=hist."
    if params["tree_method"] == "exact":
        if instances > 1:
            cause = f"exact (the grow_colmaker updater) cannot train on {instances} instances"
            remedy = "Use tree_method=hist or approx, or one instance."
            yield Problem(cause, "-p tree_method=exact", remedy)
        for name, off in _NOT_FOR_EXACT.items():
            if params.get(name, off) != off:
                cause = f"tree_method=exact does not support {name}"
                yield Problem(cause, f"-p {name}={params[name]}", use_hist)
        if params.get("max_depth") == 0:
            yield Problem("exact needs a limit on depth", "-p max_depth=0", use_hist)
    if params.get("multi_strategy") == "multi_output_tree" and (
        params["tree_method"] != "hist" or "quantile_alpha" in params
    ):
        cause = "multi_output_tree needs hist, and no quantiles"
        yield Problem(cause, "-p multi_strategy=multi_output_tree", "Leave it out.")
    if params.get("booster") == "dart" and "early_stopping_rounds" in params:
        cause = "dart reweights its earlier trees, so a model cannot be cut back to its best round"
        yield Problem(cause, "-p early_stopping_rounds", "Leave it out, or use booster=gbtree.")
    if "objective" in params and objective_of(params).needs_all_rows and instances > 1:
        cause = "Cox's likelihood compares each row with all others, so it cannot be divided"
        yield Problem(cause, f"-p objective={params['objective']}", "Use one instance.")
    if params.get("seed_per_iteration") is False:
        cause = "the same model at any instance count needs seed_per_iteration"
        yield Problem(cause, "-p seed_per_iteration=false", "Leave it out.")
    if params.get("sampling_method") == "gradient_based" and params.get("device", "cpu") == "cpu":
        cause = "gradient-based sampling needs a GPU in some supported versions of XGBoost"
        yield Problem(cause, "-p sampling_method=gradient_based", "Use uniform, or device=cuda.")


def version_problems(training: TrainParams, xgboost: tuple[int, int]) -> Iterator[Problem]:
    """What this version of XGBoost lacks, or would train wrongly."""
    if "objective" not in (params := training.params):
        return
    if xgboost < (objective := objective_of(params)).since:
        needed, found = dotted(objective.since), dotted(xgboost)
        cause = f"{objective.name} requires XGBoost {needed}, and this job would have {found}"
        remedy = f"Train with --backend local or dask, after: pip install 'xgboost>={needed}'"
        yield Problem(cause, f"-p objective={objective.name}", remedy)
    if xgboost >= (3, 4) or not objective.refits_leaves:  # from 3.4 it refits none
        return
    directions = params.get("monotone_constraints", [])
    if any(directions.values() if isinstance(directions, dict) else directions):
        cause = (
            f"before version 3.4, XGBoost refits the leaves of {params['objective']} without "
            "regard to monotone constraints, so the model would break them"
        )
        remedy = "Use another objective, such as reg:pseudohubererror, or train with XGBoost 3.4."
        yield Problem(cause, "-p monotone_constraints", remedy)
    # With divided rows, our worker can correct refitted leaves only if no tree is dropped.
    if params.get("booster") == "dart" and training.divides_rows:
        cause = f"before XGBoost 3.4, dart with {params['objective']} requires one instance"
        yield Problem(cause, "-p booster=dart", "Use booster=gbtree, or --instances 1.")


def _offset_problems(params: dict[str, Any]) -> Iterator[Problem]:
    if "base_score" in params:
        cause = "--offset takes the place of base_score, which XGBoost would ignore"
        yield Problem(cause, "-p base_score", "Leave it out, and add its margin to the offset.")
    if len(objective_of(params).levels(params)) > 1:
        kind = objective_of(params).loss
        cause = f"--offset has one value for each row, and each {kind} has a margin of its own"
        yield Problem(cause, f"-p {kind}_alpha", f"Train a model for each {kind}.")


def fit_params(training: TrainParams, manifest: Manifest) -> TrainParams:
    """Fill in what follows from the Dataset, and refuse what does not fit it."""
    fitted = fit_params_at_any_scale(training, manifest)
    check_scale(fitted, manifest)
    return fitted


def tree_sums(
    fitted: TrainParams, manifest: Manifest, label: Label | None = None
) -> TreeSums | None:
    """The gradient sums that trees will see, or None if the scale or the loss is unknown.

    `label` is one of several targets, in place of the one that varies most.
    """
    if (scale := (label or manifest.label).scale) is None:  # an older Dataset
        return None
    is_known = objective_for(fitted.params, fitted.functions).has_known_hessian
    if not is_known and scale.rows:  # no loss can learn from weights of 0
        return None
    share = fitted.copies / fitted.strategy.models
    has_start = bool(fitted.parent) or manifest.encoding.offset is not None
    return TreeSums(scale, fitted.params, share, starts_at_intercept=not has_start)


def check_scale(fitted: TrainParams, manifest: Manifest) -> None:
    """Refuse weights or labels whose scale leaves trees unable to split."""

    def faults(label: Label) -> list[Problem]:
        sums = tree_sums(fitted, manifest, label)
        return [Problem(*fault) for fault in sums.faults()] if sums else []

    refuse(_of_each_label(manifest, faults))


def _of_each_label(
    manifest: Manifest, check: Callable[[Label], Iterable[Problem]]
) -> list[Problem]:
    """A problem names its label, unless all the labels have it."""
    found = [list(check(label)) for label in manifest.labels]
    named = (
        each if all(each in its for its in found) else replace(each, cause=f"{name}: {each.cause}")
        for name, problems in zip(manifest.encoding.labels, found, strict=True)
        for each in problems
    )
    return list(dict.fromkeys(named))


def _label_problems(label: Label, params: dict[str, Any], has_parent: bool) -> Iterator[Problem]:
    yield from misfits(params, label.coded_range)
    yield from rounding_problems(label)
    if not has_parent:  # a parent has settled which class is positive
        yield from positive_class_problems(params, label)
    if label.unvalidated_classes and APPROXIMATE_METRICS.intersection(params["eval_metric"]):
        cause = f"auc is undefined, as no validation row is of class {label.unvalidated_classes[0]}"
        yield Problem(cause, "-p eval_metric", "Use another metric, or more validation.")


def fit_params_at_any_scale(training: TrainParams, manifest: Manifest) -> TrainParams:
    """`fit_params` without `check_scale`, which only some of a search's trials need to pass."""
    has_upper = manifest.encoding.layout.has_upper
    default = CENSORED_OBJECTIVE if has_upper else DEFAULT_OBJECTIVES[manifest.task]
    asked = {"objective": default, **training.params}
    refuse(list(censoring_problems(asked, has_upper)))
    if manifest.targets:
        asked.setdefault("num_target", len(manifest.targets))
    params = dict(asked)
    metrics = params.get("eval_metric", [objective_of(params).loss])
    names = [reported_name(metric, params) for metric in metrics]
    # A repeated metric keeps its last place, since early stopping watches the last.
    params["eval_metric"] = [name for n, name in enumerate(names) if name not in names[n + 1 :]]
    label = manifest.label
    if manifest.task == "ranking" and not GRADES.holds(label.coded_range):
        params.setdefault("ndcg_exp_gain", False)  # XGBoost has 2^grade only for grades to 31
    xgboost, has_parent = training.xgboost or machine.xgboost_version(), bool(training.parent)
    problems = [*unused_problems(asked), *target_problems(params, manifest.encoding, xgboost)]
    problems += _of_each_label(manifest, lambda each: _label_problems(each, params, has_parent))
    problems += training.decision.model_problems(params)
    problems += function_problems(training.functions, params)

    classes = len(label.classes or []) if manifest.task == "multiclass" else None
    if (given := params.get("num_class", classes)) != classes:
        cause = f"the Dataset has {classes} classes" if classes else f"the task is {manifest.task}"
        problems.append(Problem(cause, f"-p num_class={given}", "Leave num_class out."))
    if classes:
        params["num_class"] = classes
    if training.early_stopping_rounds and not manifest.validation:
        cause = "early stopping needs validation rows, and the Dataset has none"
        remedy = "Shard the table with --validation 0.2, or with a validation file."
        problems.append(Problem(cause, "-p early_stopping_rounds", remedy))
    if params["tree_method"] == "exact" and any(manifest.encoding.category_counts):
        cause = "exact cannot split on categories"
        problems.append(
            Problem(cause, "-p tree_method=exact", "Use hist, or --drop those columns.")
        )
    problems += vector_leaf_problems(params, xgboost, manifest.encoding)
    problems += training.strategy.data_problems(params, manifest)
    if manifest.encoding.offset is not None:
        problems += _offset_problems(params)
    constraints, faults = resolve_constraints(params, manifest.encoding)
    refuse(problems + faults)
    as_given = {name: params[name] for name in constraints}
    decision = training.decision.with_default(manifest.encoding.is_thinned, params)
    return replace(
        training, params=params | constraints, given_constraints=as_given, decision=decision
    )

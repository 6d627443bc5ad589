"""A paper's paragraph on methods, made from a study's records, with BibTeX for what it cites."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from importlib.resources import files
from itertools import pairwise
from textwrap import fill
from typing import Any
from zlib import crc32

from lenet_bench.analysis.stopping import open_comparisons
from lenet_bench.analysis.tables import portable
from lenet_bench.inference.modules import is_module, net_name
from lenet_bench.inference.readings import READ
from lenet_bench.networks.build import build_network
from lenet_bench.networks.description import describe_layers
from lenet_bench.networks.effective import effective_settings, inert_settings
from lenet_bench.networks.layers import Convolution, Dense, Layer, Pooling
from lenet_bench.notices import counted
from lenet_bench.reports.escaping import breakable_latex, markdown
from lenet_bench.reports.study.findings import TROUBLES, Findings, listed, quoted, rounded
from lenet_bench.reports.study.tuning import MOST_LISTED, tuning_sentences
from lenet_bench.results.record import Record
from lenet_bench.studies.plan import Variant
from lenet_bench.studies.values import show

_1998 = "lecun1998gradient"
_KNOWN = {
    "architecture": {
        **{f"net{n}": (f"Net-{n}", "lecun1989generalization") for n in range(1, 6)},
        "lenet1989": ("the 1989 zip-code net", "lecun1989backpropagation"),
        "lenet1": ("LeNet-1", "lecun1990handwritten"),
        "lenet4": ("a reconstruction of LeNet-4", _1998),
        "lenet5": ("LeNet-5", _1998),
        "caffe": ("Caffe's LeNet", "jia2014caffe"),
        "simard": ("Simard's net", "simard2003best"),
    },
    "dataset": {
        "mnist": ("MNIST", _1998),
        "mnist-5k": ("a 5,000-image subset of MNIST", _1998),
        "shifted-digits": ("shifted, binarised MNIST digits", _1998),
        "usps": ("USPS", "hull1994database"),
        "fashion-mnist": ("Fashion-MNIST", "xiao2017fashion"),
        "kmnist": ("KMNIST", "clanuwat2018deep"),
        "qmnist": ("QMNIST", "yadav2019cold"),
    },
    "optimizer": {
        "sgd": ("SGD", ""),
        "momentum": ("SGD with momentum", ""),
        "rmsprop": ("RMSprop", ""),
        "adam": ("Adam", "kingma2015adam"),
        "adamw": ("AdamW", "loshchilov2019decoupled"),
        "sdlm": ("the stochastic diagonal Levenberg-Marquardt method", _1998),
    },
    "activation": {name.lower(): (name, "") for name in ("ReLU", "GELU", "SiLU", "ELU")},
    "init": {
        "torch": ("PyTorch's default", ""),
        "he": ("He", ""),
        "xavier": ("Xavier", ""),
        "paper": ("uniform ±2.4/fan-in", _1998),
        "paper-sqrt": ("uniform ±2.4/√fan-in", ""),
        "lush": ("uniform ±1/√fan-in", ""),
        "lecun": ("uniform ±√(3/fan-in)", ""),
    },
    "schedule": {
        "lenet5": ("falling in LeNet-5's five steps", _1998),
        "linear": ("decaying linearly", ""),
        "cosine": ("with cosine decay", ""),
        "step": ("decaying in steps", ""),
        "inverse": ("with inverse decay", ""),
    },
    "augment": {"elastic": ("elastic", "simard2003best"), "affine": ("affine", _1998)},
}
"""What a paper calls a setting's value, and the key of its source."""
_OF_OPTIMIZER = ("momentum", "mu", "adam_beta1", "adam_beta2")
"""Stated even at their defaults."""
_STATED = {
    *("architecture", "layers", "width", "kernel", "hidden", "pooling", "activation", "head"),
    *("dense_activation", "connections", "batch_norm", "dropout", "biases", "init", "loss"),
    *("dataset", "train_size", "validation", "image_size", "background", "ink", "augment"),
    *("optimizer", "lr", "schedule", "batch_size", "epochs", "presentations", *_OF_OPTIMIZER),
    *("seed_validation", "group_by"),
}
_CITATION = re.compile(r" \(@(\w+)\)")


def methods(findings: Findings) -> tuple[str, dict[str, bytes]]:
    """The paragraph and its files. There are none until a run has finished."""
    records, tables = findings.records, findings.tables
    first = {label: records[run] for label, run in findings.first_runs.items()}
    if not first:
        return "", {}
    label = findings.baseline if findings.baseline in first else next(iter(first))
    variant = findings.variants[label]
    used = [records[x] for x in (*tables.runs["run_id"], *tables.trials["run_id"]) if x in records]
    text = " ".join(
        (
            *_recipe(findings, variant, first[variant.label]),
            *_variants(findings, variant, first),
            *_tuning(findings),
            *_judging(findings),
            _versions(used),
        )
    )
    source = files("lenet_bench.reports").joinpath("templates/sources.bib").read_text("utf-8")
    known = {
        entry.partition("{")[2].partition(",")[0]: entry for entry in source.strip().split("\n\n")
    }
    cited = {key: known[key] for key in _CITATION.findall(text) if key in known}

    def citing(escaped: str, form: Any) -> str:
        return _CITATION.sub(lambda at: form(at[1]) if at[1] in cited else at[0], escaped)

    def by_name(key: str) -> str:
        return f" ({_author_and_year(cited[key])})"

    # BibTeX stops at a key that two files define, so each study has keys of its own. A paper with
    # several studies still lists a source once, as the first to provide its command decides.
    own = {key: f"{key}-{crc32(findings.plan.name.encode()):08x}" for key in cited}
    commands = {key: "\\cite" + re.sub(r"\d", "", key) for key in cited}
    bibtex = "\n\n".join(entry.replace(key, own[key]) for key, entry in cited.items()) + "\n"
    paragraph = citing(breakable_latex(text), lambda key: f"~{commands[key]}{{}}")
    latex = [
        "% Its sources are in methods.bib.",
        *(rf"\providecommand{{{commands[key]}}}{{\cite{{{own[key]}}}}}" for key in cited),
        r"\begin{sloppypar}",
        fill(paragraph, 100, break_long_words=False, break_on_hyphens=False),
        "\\end{sloppypar}\n",
    ]
    texts = {
        "methods.md": f"{citing(markdown(text), by_name)}\n\n```bibtex\n{bibtex}```\n",
        "methods.tex": "\n".join(latex),
        "methods.bib": bibtex,
    }
    return citing(text, by_name), {name: x.encode() for name, x in texts.items()}


def _author_and_year(entry: str) -> str:
    fields = dict(re.findall(r"(\w+) = \{(.*)\}", entry))
    names = [author.partition(",")[0] for author in fields["author"].split(" and ")]
    return f"{names[0] + ' et al.' if names[2:] else ' and '.join(names)}, {fields['year']}"


def _named(setting: str, value: Any, as_typed: bool = False) -> str:
    """What a paper calls the value, or else what a study file does, with its source."""
    text = show(portable(value))
    name, key = _KNOWN.get(setting, {}).get(text, (text, ""))
    return (text if as_typed else name) + f" (@{key})" * bool(key)


_typed = partial(_named, as_typed=True)


def _recipe(findings: Findings, variant: Variant, record: Record) -> Iterator[str]:
    """Of the baseline."""
    recipe, several = variant.run(record.seed).recipe, len(findings.variants) > 1
    chosen = [
        x for x in findings.plan.chosen_by_seed(variant) if x in findings.chosen[variant.label]
    ]
    inert = inert_settings(recipe)
    own = {name: rounded(x) for name, x in recipe.settings().items() if name not in inert}
    name, size = net_name(variant.preset, recipe), record.metrics["parameters"]
    subject = f"The baseline, {quoted(variant.label)}, is" if several else "The network is"
    if "architecture" in recipe.plugin_choices():
        yield f"{subject} the PyTorch module {name}, with {size:,.0f} parameters."
    else:
        if not recipe.layers and recipe.architecture in _KNOWN["architecture"]:
            name = f"a form of {_named('architecture', recipe.architecture)}"
        channels, height, width = record.input_shape
        network = build_network(recipe, (channels, height, width), len(record.classes))
        wirings = (row["wiring"] for row in describe_layers(network))
        texts = zip(network.layers, map(_layer, network.layers, wirings), strict=True)
        named = any(len(layer.sources) > 1 for layer in network.layers)  # since merges name them
        layers = "; ".join(f"{layer.name}: " * named + text for layer, text in texts)
        yield f"{subject} {name}, with {size:,.0f} parameters in these layers: {layers}."

    sizes = record.provenance["examples"]
    held = sizes.get("validation", 0) + sizes.get("tuning", 0)
    held = f", with {held:,} more for validation" if held else ""
    yield (
        f"It was trained on {sizes['train']:,} images of {_named('dataset', recipe.dataset)} in "
        f"{len(record.classes)} classes{held}, each fitted to an input of "
        f"{'×'.join(map(str, record.input_shape))} values from {own['background']} to {own['ink']}"
        + f", with {_named('augment', recipe.augment)} distortions" * (recipe.augment != "none")
        + "."
    )
    constants = ", ".join(
        f"{name.removeprefix('adam_')}={own[name]}" for name in _OF_OPTIMIZER if name in own
    )
    budget = counted(recipe.epochs, "epoch")
    if recipe.presentations:
        budget = f"{counted(recipe.presentations, 'presentation')} of an image"
    init = "the module's own" if is_module(recipe.init) else _named("init", recipe.init)
    rate = "tuned learning rate" if "lr" in chosen else f"learning rate of {own['lr']}"
    yield (
        f"Training minimised the {recipe.loss} loss for {budget} in "
        f"batches of {recipe.batch_size:,} by {_named('optimizer', recipe.optimizer)}"
        + f" with {constants}" * bool(constants)
        + f", at a {rate} ({_named('schedule', recipe.schedule)})"
        + f", from {init} initialisation" * ("init" in own)
        + "."
    )
    if rest := [f"{n}={own[n]}" for n in effective_settings(recipe) if n in own.keys() - _STATED]:
        yield f"Its other settings were {listed(rest)}."
    if others := [name for name in chosen if name != "lr"]:
        yield f"This describes seed {record.seed}, as each seed chose its own {listed(others)}."


def _layer(layer: Layer, wiring: str) -> str:
    maps, height, width = layer.output
    match layer:
        case Convolution():
            text = f"convolution ({wiring}) to {counted(maps, 'map')} of {height}×{width}"
        case Pooling():
            text = f"pooling ({wiring})"
        case Dense():
            text = f"{counted(layer.units, 'unit')} ({wiring})"
        case _:
            text = wiring
    return text + f", {_named('activation', layer.activation)}" * (
        layer.activation not in (None, "", "none")
    )


def _variants(findings: Findings, base: Variant, first: Mapping[str, Record]) -> Iterator[str]:
    plan = findings.plan
    arms = [v for v in plan.variants if v.cell == base.cell]
    if plan.design == "attribute":
        singles = [_changed(findings, v, arms[0]) for v in arms if len(v.changes) == 1]
        yield (
            f"We trained every combination of these changes: {listed(singles)}. Each combination "
            "is compared with the baseline. A change's Shapley share is the difference that it "
            "makes, averaged over every order in which the changes could be made."
        )
    elif plan.design == "ladder":
        steps = [_changed(findings, step, below) for below, step in pairwise(arms)]
        fixed = len({v.baseline for v in arms} - {None}) == 1
        yield (
            f"These steps were made one after another: {listed(steps)}. Each keeps the earlier "
            f"steps, and is compared with {'the baseline' if fixed else 'the net just before it'}."
        )
    elif plan.design != "base":
        changed = listed([_changed(findings, v, base) for v in arms if v is not base], MOST_LISTED)
        yield f"The variants, each compared with the baseline, change it as follows: {changed}."
    axes = [
        f"{name} over {listed([_typed(name, x) for x in values], MOST_LISTED)}"
        for name, values in plan.grid.items()
        if len(values) > 1
    ]
    if axes:
        yield f"We varied {'; '.join(axes)} ({counted(len(plan.variants), 'variant')})."
    if plan.repeats:
        yield f"Variants are compared only within one {listed(plan.repeats)}."
    data = {findings.variants[label].recipe.dataset: record for label, record in first.items()}
    if len(data) > 1:
        sizes = [
            "{train:,} and {test:,} for ".format(**record.provenance["examples"]) + portable(name)
            for name, record in data.items()
        ]
        yield f"The training and test images number {'; '.join(sizes)}."


def _changed(findings: Findings, variant: Variant, other: Variant) -> str:
    """Its name, and the settings in which it differs from the other."""
    before = other.recipe.settings()
    tuned = [*variant.tuned, *findings.plan.chosen_by_seed(variant)]
    skipped = {*inert_settings(variant.recipe), *tuned}
    if (module := variant.recipe.module) and variant.preset == other.preset:
        skipped |= set(READ) - module.given  # they follow from the module's arguments
    own = {name: x for name, x in variant.recipe.settings().items() if name not in skipped}
    changes = [f"{name}={_typed(name, x)}" for name, x in own.items() if x != before.get(name)]
    return f"{quoted(variant.arm)} ({', '.join(changes) or 'no change'})"


def _tuning(findings: Findings) -> Iterator[str]:
    yield from filter(None, tuning_sentences(findings, "Optuna (@akiba2019optuna)"))
    chosen = [
        findings.tuned(label) + f" for {quoted(label)}" * (len(findings.variants) > 1)
        for label in findings.variants
        if findings.chosen[label]
    ]
    if 0 < len(chosen) <= MOST_LISTED:
        what = "seeds' median choices, with their range," if findings.plan.tunes_each_seed else ""
        yield f"The {what or 'winning values'} were {'; '.join(chosen)}."


def _judging(findings: Findings) -> Iterator[str]:
    plan, summary = findings.plan, findings.tables.summary
    least, most = summary["n"].min(), summary["n"].max()
    noun = findings.scale.noun.removeprefix("the ").removesuffix(" on all images")
    yield (
        f"Each variant was trained from {f'{least} to ' * int(least < most)}{counted(most, 'seed')}"
        f", and we report the mean {noun} on {findings.judged_on}."
    )
    if findings.metric.balanced:
        yield "The balanced error is the mean of the classes' errors."
    if any(variant.recipe.group_by != "none" for variant in plan.variants):
        yield (
            "Copies of an image, and images of one subject, were kept on one side of every split, "
            "and the intervals count each such group as one."
        )
    if plan.max_seeds:
        yield (
            f"Seeds were added in rounds that doubled from 10 to at most {plan.max_seeds}, until "
            "every comparison was clear (p < 0.001, or well within the margin) or precise"
            + ", or was beyond what the images could decide" * (not plan.former)
            + "."
        )
        capped = len(plan.seeds) == plan.max_seeds
        if still_open := open_comparisons(plan, findings.records, capped or plan.former):
            end = "at that cap" if capped else "early"
            yield f"They stopped {end}, with {counted(len(still_open), 'comparison')} still open."
    if fates := [f"{n} {verb}" for key, verb in TROUBLES.items() if (n := summary[key].sum())]:
        bound = ", and a miss makes its mean a lower bound" * bool(summary["missed_target"].any())
        yield f"Of the runs, {listed(fates)}; such runs are kept in the means{bound}."
    if plan.probes:
        probes = listed([f"{name} ({probe})" for name, probe in plan.probes.items()])
        which = "first fold's" if plan.cross_validates else "same"
        yield f"The {which} networks were also tested under these probes: {probes}."
    if findings.tables.comparisons["n"].max() > 1:
        yield (
            "Differences are paired by seed and, where the test set is shared, by image. Their 95% "
            "intervals treat both as random, with Satterthwaite's degrees of freedom "
            "(@satterthwaite1946approximate)."
            if findings.metric.by_example
            else "Differences are paired by seed, with 95% t intervals."
        )
        within = f", and equivalent if its 90% interval lies within ±{findings.margin}"
        yield (
            "A variant is called better or worse at p < 0.05 after Holm's correction "
            "(@holm1979simple)" + within * (plan.margin > 0) + "."
        )


def _versions(records: list[Record]) -> str:
    known = [record.provenance for record in records if "versions" in record.provenance]
    versions = {f"{name} {x}": None for own in known for name, x in own["versions"].items()}
    machines = {f"the {own['engine']} engine on {own['hardware']}": None for own in known}
    software = listed(list(versions)).replace("python", "Python", 1)
    return f"Runs used {software}, with {listed(list(machines))}."

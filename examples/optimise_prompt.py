"""Optimise a prompt with GEPA, from fairgate's fitness view. Needs `pip install gepa`.

Two plain functions stand in for models, so that it runs with no key.
"""

import re

import gepa

import fairgate

CASES = [
    fairgate.Case(f"order-{number}", f"Where is order {number}?", expected=word)
    for number, word in enumerate(["sorry", "tracking", "sorry", "refund"])
]


def toy_agent(prompt: str) -> str:
    return " ".join(re.findall(r"Mention (\w+)\.", prompt)) or "Hello."


def toy_reflection(request: str) -> str:
    """Keeps the prompt's rules, and adds one for each word that the feedback misses."""
    found = re.findall(r"Mention (\w+)\.|does not contain `(\w+)`", request)
    words = sorted({kept or missed for kept, missed in found})
    return "```\n" + " ".join(f"Mention {word}." for word in words) + "\n```"


class Adapter(gepa.GEPAAdapter):
    def evaluate(self, batch, candidate, capture_traces=False):
        # GEPA may draw a case twice, and ids are unique.
        cases = [fairgate.Case(str(n), case.input, case.expected) for n, case in enumerate(batch)]
        suite = fairgate.Suite(
            name="replies",
            agent=lambda question: toy_agent(candidate["prompt"]),
            cases=cases,
            assertions=[fairgate.Contains()],
        )
        fitness = fairgate.run(suite).fitness()
        outputs, scores = [each.output for each in fitness], [each.score for each in fitness]
        return gepa.EvaluationBatch(outputs, scores, fitness if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        rows = [
            {"Inputs": each.input, "Generated Outputs": each.output, "Feedback": each.feedback}
            for each in eval_batch.trajectories
        ]
        return {"prompt": rows}


result = gepa.optimize(
    seed_candidate={"prompt": "Be helpful."},
    trainset=CASES,
    adapter=Adapter(),
    reflection_lm=toy_reflection,
    max_metric_calls=40,
)
before, after = result.val_aggregate_scores[0], result.val_aggregate_scores[result.best_idx]
print(f"Score {before:g} -> {after:g}: {result.best_candidate['prompt']}")

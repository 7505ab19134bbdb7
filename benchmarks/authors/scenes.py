"""Times their Temporal GQN on the workload of `shapes_reference`.

    python benchmarks/authors/scenes.py CHECKOUT BATCH_SIZE

That Python needs torch, numpy, pillow, matplotlib and opencv-python-headless.
"""

import importlib
import itertools
import json
import resource
import sys
import timeit
from collections.abc import Callable
from unittest.mock import MagicMock

MEAN_TARGETS = 67.5
# The arguments that their training script gives its model by default.
MODEL = {"nc_enc": 128, "nc_lstm": 128, "nc_context": 256, "nc_ssm": 108, "nc_z": 4, "nc_query": 2}
MODEL_KIND = {"loss_type": "scalar_gaussian", "context_type": "backward", "pd": False}
MODEL_KIND |= dict.fromkeys(["shared_core", "concat_latents", "use_ssm_context"], True)


def main(checkout: str, batch_size: int) -> dict[str, float]:
    sys.path.insert(0, f"{checkout}/temporal-gqn")
    # They import these to draw, which is not timed.
    sys.modules |= dict.fromkeys(
        ["scipy", "scipy.misc", "torchvision", "torchvision.utils"], MagicMock()
    )
    torch, numpy, models, utils, shapes, curricula = map(
        importlib.import_module,
        [
            "torch",
            "numpy",
            "models",
            "utils",
            "datasets.colorshapes_dataset",
            "datasets.context_curriculum",
        ],
    )
    utils.tensorboardlogger.writer = MagicMock()
    numpy.random.seed(0)
    curriculum = curricula.ManualCurriculumRandom([5] * 5 + [0] * 5)
    loader, *_ = shapes.get_color_shapes_scene_dataset(
        batch_size, batch_size, {}, curriculum=curriculum, num_views=8, num_timesteps=10
    )
    # One batch stands for all, so it has the workload's mean number of targets.
    episodes = itertools.chain.from_iterable(itertools.repeat(loader))
    while True:
        context, target, *_ = next(episodes)
        queries = [[x for _, x, *_ in step] for step in target]
        if abs(sum(len(x) for step in queries for x in step) / batch_size - MEAN_TARGETS) <= 0.5:
            break
    model = models.TGQN_PD(
        64, 3, n_draw_steps=6, n_timesteps=10, q_bernoulli=[0.3] * 11, **MODEL, **MODEL_KIND
    )
    adam = torch.optim.Adam(model.parameters(), 1e-5)

    def imagine() -> None:
        with torch.no_grad():
            model.generate(context, queries)

    def update() -> None:
        adam.zero_grad()
        model(context, target, None, {})["__loss__"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        adam.step()

    def after_a_warm_up(work: Callable, repeats: int) -> float:
        return sum(timeit.repeat(work, number=1, repeat=repeats + 1)[1:]) / repeats

    repeats = max(1, 2 // batch_size)
    return {
        "episode": after_a_warm_up(lambda: next(episodes), 5) / batch_size,
        "rollout": after_a_warm_up(imagine, repeats),
        "step": after_a_warm_up(update, repeats),
        "peak_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]))))

"""A two-map network that predicts unread tags, against the planner's hand-written estimate.

Both are given the state at the end of a first pass. The network is trained against the simulator's truth in
generated stores. It is tested in other generated stores, and on ROS maps with a radio that it has not seen.
"""

import argparse
import os
import random
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from coverage_time import create_case
from scipy import ndimage
from torch import nn

from roundsman.core.parallel import parallel_map
from roundsman.inventory import Pilot
from roundsman.inventory.mapping.grid import MAX_PROXIMITY, is_free
from roundsman.inventory.navigation.config import PilotConfig
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.planning.tag_belief import TagBeliefConfig
from roundsman.inventory.rfid.unread_tags import UnreadTagConfig, compute_location_weights
from roundsman.inventory.sim.episode import Episode

TRAINING_SEED = 2_200_000  # reserved for this benchmark, like the next
TEST_SEED = 2_210_000
BLOCK_SIZE = 4  # map cells on each side of a pixel
SMOOTHING = 2.5  # pixels; the deviation of a tag's position from the mean position of its sightings
SIGHTING_BINS = (1, 2, 3, 5, 9, np.inf)
UNSEEN_RADIO = {"model": "multipath", "fading": 5.0, "path_loss": 27.0, "rate": 100.0}
RETURN_FRACTION = 0.1  # of the observed area, to which a second pass would return


class Sample(NamedTuple):
    """Images, indexed [channel, row, column] or [row, column]."""

    occupancy: np.ndarray
    radio: np.ndarray
    unread_counts: np.ndarray
    hand_written_counts: np.ndarray


class TwoMapNetwork(nn.Module):
    """One convolutional encoder for each map, and a head that gives each pixel's expected unread tags."""

    def __init__(self, sample, width=16):
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(*create_layers(len(image), width, 1), *create_layers(width, width, 2))
            for image in (sample.occupancy, sample.radio)
        )
        self.head = nn.Sequential(*create_layers(2 * width, width, 3), nn.Conv2d(width, 1, 1))
        nn.init.constant_(self.head[-1].bias, -5.0)

    def forward(self, *images):
        features = [encoder(image) for encoder, image in zip(self.encoders, images, strict=True)]
        return self.head(torch.cat(features))[0].exp()


def create_layers(input_width, output_width, dilation):
    return nn.Conv2d(input_width, output_width, 3, padding=dilation, dilation=dilation), nn.SiLU()


def create_settings(seed, map_path):
    """Poses are exact, so that the maps and the true tags share a frame."""
    tables, _ = create_case(seed, map_path)
    rng = random.Random(-seed)
    model = rng.choice(["multipath", "multipath", "multipath", "planar"])
    radio = {"model": model, "fading": rng.uniform(2, 4), "path_loss": rng.uniform(17, 23)}
    radio |= {"rate": rng.uniform(120, 400), "range_factor": rng.uniform(0.75, 1.1)}
    tables["reader"] = UNSEEN_RADIO if map_path else radio
    return SimulationConfig.model_validate(tables | {"pose_noise": {"distance_drift": 0, "heading_drift": 0}})


def simulate_first_pass(seed, map_path):
    settings = create_settings(seed, map_path)
    episode = Episode(settings, seed)
    pilot = Pilot(
        settings.robot, localize=False, config=PilotConfig(belief=TagBeliefConfig(max_pass_count=0))
    )
    for _ in episode.run(pilot, settings.run.rate, settings.run.time_limit):
        pass
    maps = pilot.maps
    shape = np.array(maps.occupancy.shape) // BLOCK_SIZE
    corner = np.array([maps.origin_y, maps.origin_x])
    extent = np.column_stack([corner, corner + shape * BLOCK_SIZE * maps.resolution])

    def pool_cells(layer):
        return layer.reshape(shape[0], BLOCK_SIZE, shape[1], BLOCK_SIZE).mean((1, 3))

    def sum_points(positions, weights=None):
        return np.histogram2d(positions[:, 1], positions[:, 0], shape, extent, weights=weights)[0]

    counts, positions, _, _ = pilot._components.perception.read_statistics.get_sightings()
    bins = np.digitize(counts, SIGHTING_BINS) - 1
    radio = [pool_cells(maps.antenna_proximity) / MAX_PROXIMITY]
    for index in range(len(SIGHTING_BINS) - 1):
        radio.append(np.log1p(sum_points(positions[bins == index])))
        radio.append(np.full(shape, np.sqrt(np.mean(bins == index))))
    weights = compute_location_weights(counts, UnreadTagConfig())
    weights *= pilot.estimate_unread_tags().count / weights.sum()
    is_unread = np.isnan(episode.world.first_read_times) & episode.store.is_tag_readable
    sample = Sample(
        np.stack([pool_cells(maps.occupancy > 0), pool_cells(is_free(maps.occupancy))]),
        np.stack(radio),
        sum_points(episode.store.tags[is_unread]),
        ndimage.gaussian_filter(sum_points(positions, weights), SMOOTHING),
    )
    rows, columns = ndimage.find_objects(ndimage.maximum_filter(sample.occupancy.any(0), 7).astype(int))[0]
    return Sample._make(image[..., rows, columns].astype(np.float32) for image in sample)


def load_sample(cache_directory, case):
    seed, map_path = case
    path = cache_directory / f"{seed}-{map_path.stem if map_path else 'generated'}.npz"
    if not path.exists():
        np.savez_compressed(path, **simulate_first_pass(seed, map_path)._asdict())
    return Sample(**np.load(path))


def train_network(samples, epoch_count):
    """Minimize the Poisson loss, with random rotations and reflections."""
    torch.manual_seed(0)
    rng = random.Random(0)
    network = TwoMapNetwork(samples[0])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, epoch_count * len(samples))
    for _ in range(epoch_count):
        for sample in rng.sample(samples, len(samples)):
            turn_count, flipped_axes = rng.randrange(4), rng.choice([(), (-1,)])
            *images, unread_counts = (
                torch.from_numpy(image).rot90(turn_count, (-2, -1)).flip(flipped_axes) for image in sample[:3]
            )
            loss = nn.functional.poisson_nll_loss(network(*images), unread_counts, False, reduction="sum")
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 20.0)
            optimizer.step()
            schedule.step()
    return network


def print_scores(title, name, samples, predictions):
    """The error is the RMS log ratio of the totals, each plus one. Recall is that of a second pass."""
    totals = np.array([sample.unread_counts.sum() for sample in samples])
    estimates = np.array([prediction.sum() for prediction in predictions])
    error = np.sqrt(np.mean(np.log((estimates + 1) / (totals + 1)) ** 2))
    is_accurate = np.abs(np.log2(estimates[totals >= 10] / totals[totals >= 10])) <= 1
    recalled_count = 0.0
    for sample, prediction in zip(samples, predictions, strict=True):
        density = ndimage.gaussian_filter(prediction, SMOOTHING)
        threshold = np.quantile(density[sample.occupancy.any(0)], 1 - RETURN_FRACTION)
        recalled_count += sample.unread_counts[density > threshold].sum()
    print(
        f"| {title}: {len(samples)} | {name} | {estimates.sum() / totals.sum():.2f} | {error:.2f} "
        f"| {is_accurate.sum()} of {len(is_accurate)} | {recalled_count / totals.sum():.0%} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+", type=Path, help="YAML files of ROS maps")
    parser.add_argument("--training-count", type=int, default=80)
    parser.add_argument("--test-count", type=int, default=20, help="of each kind of store")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    test_seeds = range(TEST_SEED, TEST_SEED + arguments.test_count)
    case_sets = {
        "Training": [(TRAINING_SEED + index, None) for index in range(arguments.training_count)],
        "Generated stores": [(seed, None) for seed in test_seeds],
        "Maps, unseen radio": [(seed, arguments.maps[seed % len(arguments.maps)]) for seed in test_seeds],
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = arguments.cache or Path(temporary_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        sample_sets = {
            title: list(parallel_map(partial(load_sample, cache_directory), cases, arguments.jobs))
            for title, cases in case_sets.items()
        }
    network = train_network(sample_sets.pop("Training"), arguments.epochs).requires_grad_(False)
    print("| Runs | Estimate | Total, over the true one | Error | Within a factor of two | Recall |")
    print("|---" * 6 + "|")
    for title, samples in sample_sets.items():
        print_scores(title, "Hand-written", samples, [sample.hand_written_counts for sample in samples])
        predictions = [network(*map(torch.from_numpy, sample[:2])).numpy() for sample in samples]
        print_scores(title, "Learned", samples, predictions)


if __name__ == "__main__":
    main()

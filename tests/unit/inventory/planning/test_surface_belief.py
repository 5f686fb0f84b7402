import numpy as np
import pytest

from roundsman.inventory.planning.surface_belief import SurfaceBelief, SurfaceEvidence
from roundsman.inventory.rfid.read_statistics import TagSightings
from roundsman.inventory.rfid.stock_density import StockProfile, compute_relative_densities

COVERAGE_DISTANCE = 0.8
SURFACE = np.array([[30.0, 0.0]])
NO_TAGS = np.empty((0, 2))


def create_sightings(rare_count=0):
    """Return a well read shelf from x = 0 to 10, and `rare_count` tags sighted once at SURFACE."""
    positions = np.vstack([np.linspace((0, 0), (10, 0), 400), np.repeat(SURFACE, rare_count, 0)])
    counts = np.concatenate([np.full(400, 20.0), np.ones(rare_count)])
    return TagSightings(counts, positions, np.ones(len(counts)), np.ones(len(counts)))


def assess_surface(distance, rare_count=0, history=NO_TAGS):
    """Return whether SURFACE is resolved after a pass at `distance`, and its distance scale."""
    belief = SurfaceBelief(1.0)
    belief.set_history(history)
    belief.update_profile(create_sightings(), np.ones(400, bool), 1)
    evidence = SurfaceEvidence((30.0, 1.5), create_sightings(rare_count), history, np.ones(len(history)))
    is_resolved, scales = belief.assess_surfaces(SURFACE, np.array([distance]), COVERAGE_DISTANCE, evidence)
    return bool(is_resolved[0]), float(scales[0])


def test_silent_surface_is_resolved_from_afar():
    assert assess_surface(1.6)[0]


def test_silence_beyond_exposure_distance_is_no_evidence():
    assert not assess_surface(2.5)[0]


def test_rarely_sighted_tags_require_coverage_distance():
    assert assess_surface(1.6, rare_count=12) == (False, 1.0)


def test_history_sets_distance_before_any_read():
    assert assess_surface(np.inf, history=np.repeat(SURFACE, 5, 0))[1] == 1.0
    assert assess_surface(np.inf, history=np.array([[0.0, 0.0]]))[1] > 1.5


@pytest.mark.parametrize("seed", range(5))
def test_density_increases_with_rare_tags_and_prior(seed):
    rng = np.random.default_rng(seed)
    profile = StockProfile(2.0, rng.uniform(5, 80), rng.uniform(0, 0.1), 0.01)
    priors, miss_ratios = rng.uniform(0.05, 0.9, 200), rng.uniform(1, 40, 200)
    tag_counts = rng.integers(10, 60, 200).astype(float)
    rare_counts = rng.integers(0, 10, 200).astype(float)
    densities = compute_relative_densities(profile, priors, miss_ratios, tag_counts, rare_counts)
    assert ((densities >= 0.01) & (densities <= 1.01)).all()
    assert (
        compute_relative_densities(profile, priors, miss_ratios, tag_counts, rare_counts + 1) >= densities
    ).all()
    assert (
        compute_relative_densities(profile, priors + 0.05, miss_ratios, tag_counts, rare_counts) > densities
    ).all()

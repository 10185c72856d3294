"""Where two tracks of a jet come closest, taking them as straight lines at small angles to its axis."""

import torch
from torch import Tensor

PAIR_VARIABLES = ("d0", "z0SinTheta", "dphi", "deta", "qOverP")
SIGNIFICANCES = ("d0Significance", "z0Significance")
N_TRACK_PAIR_FEATURES = 6
_LEAST_VARIANCE = 0.005**2  # mm squared


def track_pair_features(
    d0: Tensor, z0: Tensor, dphi: Tensor, deta: Tensor, q_over_p: Tensor, *significances: Tensor
) -> Tensor:
    """From (jets, tracks) to (jets, tracks, tracks, features).

    After flying a distance s along the jet, a track is at (d0 + s dphi, z0 + s deta) from the axis. The
    `significances` of d0 and z0, if there are any, tell how well this tracker has measured each track.
    """
    jets, n = d0.shape
    softness = (q_over_p * q_over_p + 1e-6).unsqueeze(1)
    line = torch.stack([d0, z0, dphi, deta], 1)
    variances = _variances(line[:, :2], softness, significances)
    # Differences and sums over all pairs as one matrix product, which onnxruntime does faster than broadcasts.
    summed = torch.cat([variances, -0.25 * softness.log()], 1)
    seen, own = torch.cat([line, summed], 1), torch.cat([-line, summed], 1)
    one = torch.ones_like(seen)
    pairs = (torch.stack([own, one], -1) @ torch.stack([one, seen], -2)).view(jets, 7, n * n)
    gap_u, gap_v, slope_u, slope_v, variance_u, variance_v, log_momentum = pairs.unbind(1)

    steep_u, steep_v = slope_u * slope_u + 5e-7, slope_v * slope_v + 5e-7
    opening_squared = steep_u + steep_v
    opening = opening_squared.sqrt()
    # Both of these are lengths times the opening. The first is positive if they meet in front of the primary vertex.
    closing, miss = -(gap_u * slope_u + gap_v * slope_v), (gap_u * slope_v - gap_v * slope_u).abs()
    log_opening = (opening + 2e-3).log()
    features = [
        _signed_log(closing / opening_squared),
        _signed_log(closing / (variance_u * steep_u + variance_v * steep_v).sqrt()),
        (miss / (variance_u * steep_v + variance_v * steep_u).sqrt() + 0.3).log(),
        (20 * miss / opening + 0.2).log(),
        log_opening + 2,
        log_opening + log_momentum,  # about the logarithm of the pair's mass
    ]
    return torch.stack(features).permute(1, 2, 0).reshape(jets, n, n, N_TRACK_PAIR_FEATURES)


def _variances(impact: Tensor, softness: Tensor, significances: tuple[Tensor, ...]) -> Tensor:
    """Of both impact parameters. One that is stored as 0 says nothing of its own, and takes a typical tracker's."""
    typical = 0.015**2 + 0.1**2 * softness
    if not significances:
        return torch.cat([typical, typical], 1)
    pulls = torch.stack(significances, 1)
    return (impact * impact + 1e-6 * typical) / (pulls * pulls + 1e-6) + _LEAST_VARIANCE


def _signed_log(values: Tensor) -> Tensor:
    return values.sign() * (1 + values.abs()).log()

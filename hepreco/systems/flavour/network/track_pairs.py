"""Where two tracks of a jet come closest, taking them as straight lines at small angles to its axis."""

import torch
from torch import Tensor

PAIR_VARIABLES = ("d0", "z0SinTheta", "dphi", "deta", "qOverP")
N_TRACK_PAIR_FEATURES = 6


def track_pair_features(d0: Tensor, z0: Tensor, dphi: Tensor, deta: Tensor, q_over_p: Tensor) -> Tensor:
    """From (jets, tracks) to (jets, tracks, tracks, features).

    After flying a distance s along the jet, a track is at (d0 + s dphi, z0 + s deta) from the axis.
    """
    jets, n = d0.shape
    softness = q_over_p * q_over_p + 1e-6
    # Differences and sums over all pairs as one matrix product, which onnxruntime does faster than broadcasts.
    seen = torch.stack([d0, z0, dphi, deta, softness, softness.log()], 1)
    own = torch.cat([-seen[:, :4], seen[:, 4:]], 1)
    one = torch.ones_like(seen)
    pairs = (torch.stack([own, one], -1) @ torch.stack([one, seen], -2)).view(jets, 6, n * n)
    gap_u, gap_v, slope_u, slope_v, scatter, log_softness = pairs.unbind(1)

    opening = (slope_u * slope_u + slope_v * slope_v + 1e-6).sqrt()
    closing = -(gap_u * slope_u + gap_v * slope_v) / opening  # positive if they meet in front of the primary vertex
    miss = (gap_u * slope_v - gap_v * slope_u).abs() / opening
    resolution = (0.02**2 + 0.1**2 * scatter).sqrt()  # mm; only its rough size matters
    log_opening = (opening + 2e-3).log()
    features = [
        _signed_log(closing / opening),
        _signed_log(closing / resolution),
        (miss / resolution + 0.3).log(),
        (miss + 0.01).log() + 3,
        log_opening + 2,
        log_opening - 0.25 * log_softness,  # about the logarithm of the pair's mass
    ]
    return torch.stack(features).permute(1, 2, 0).reshape(jets, n, n, N_TRACK_PAIR_FEATURES)


def _signed_log(values: Tensor) -> Tensor:
    return values.sign() * (1 + values.abs()).log()

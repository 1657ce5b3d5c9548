"""Recover an ECG and a single-pixel camera's picture from a part of their measurements.

FOLDER holds ecg/100.dat and .hea, record 100 of the MIT-BIH Arrhythmia Database (Moody and Mark,
2001; PhysioNet; ODC-By 1.0), which needs wfdb; and single-pixel/Jaszczak_Haar_4_128x128.mat
(Rousset et al., IEEE TCI, 2017; CC BY-SA 4.0).
"""

import numpy as np
import scipy.io
import wfdb
from figures import error_db, options, save
from matplotlib.figure import Figure

import daskamp
from daskamp.operators import Hadamard, Wavelet
from daskamp.priors import GaussianMixture

given, _ = options(__doc__, trials=256, folder="the folder of data")
figure = Figure(figsize=(12, 8), layout="constrained")
axes = figure.subplot_mosaic("EEE;FZR", height_ratios=[2, 3])

# A measured signal, with simulated compression. Many windows teach each coefficient its own prior.
lead = wfdb.read_record(str(given.folder / "ecg" / "100"), sampto=512 * given.trials).p_signal[:, 0]
windows, basis = (lead - lead.mean()).reshape(-1, 512), Wavelet(512, "sym4")
sensing = Hadamard(512, 512 * 35 // 100, scramble=True, seed=given.seed)
found = daskamp.recover(
    (sensing @ windows.T).T, sensing @ basis, prior=GaussianMixture(per_atom=True)
)
restored = (basis @ found.mean.T).T
print(f"ECG from 35%: {(error := error_db(restored, windows)):.1f} dB")
seconds = np.arange(1536) / 360
axes["E"].plot(seconds, windows.ravel()[:1536], "0.6", linewidth=3, label="recorded")
axes["E"].plot(seconds, restored.ravel()[:1536], linewidth=1, label=f"recovered ({error:.1f} dB)")
axes["E"].set(
    title="MIT-BIH record 100, from 35% as many simulated measurements", xlabel="s", ylabel="mV"
)

# The camera measured all 64 × 64 Haar patterns, so their sums give what any other would see.
measured = scipy.io.loadmat(given.folder / "single-pixel" / "Jaszczak_Haar_4_128x128.mat")["W"][
    :64, :64
]
signs = np.ones((64, 64))
for side in 8, 16, 32:  # the camera's detail patterns are the negatives of PyWavelets'
    signs[:side, side : 2 * side] = signs[side : 2 * side, :side] = -1
basis = Wavelet((64, 64), "haar", 3)
picture = basis @ (measured * signs).ravel()
sensing = Hadamard((64, 64), 4096 * 35 // 100, scramble=True, seed=given.seed)
basis, y = Wavelet((64, 64), "sym4"), sensing @ (picture - picture.mean())
pictures = {
    "F": ("All 4,096 measurements\n(Rousset et al., 2017)", picture),
    "Z": ("35% as many sums of them:\nleast squares", sensing.H @ y + picture.mean()),
    "R": (
        "The same sums:\nrecovered",
        basis @ daskamp.recover(y, sensing @ basis).mean + picture.mean(),
    ),
}
for key, (title, pixels) in pictures.items():
    axes[key].imshow(pixels.reshape(64, 64), "gray", vmin=picture.min(), vmax=picture.max())
    axes[key].set(title=title, xticks=[], yticks=[])
print(
    "picture: {:.1f} dB by least squares, {:.1f} dB recovered".format(
        *(error_db(pictures[key][1], picture) for key in "ZR")
    )
)
save(axes["E"], given.output)

import pytest
from array_harness import agree, sample

REAL = sample(70, 3, 90)
COMPLEX = REAL + 1j * sample(70, 3, 90, seed=1)


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_real_signals_are_transformed(dtype):
    source = """f = np.fft
x = f.rfft(a), f.rfft(a, b, 0, 'ortho'), f.fft(a[0, 0]), f.ifft(a, axis=1), f.rfft(a[:, :, ::2], 64)
return x, f.irfft(f.rfft(a)), f.rfft2(a), f.irfft2(f.rfft2(a[:, 0]), s=(70, 90)), f.rfft(a[:0])"""
    agree(source, REAL.astype(dtype), 71)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_signals_are_transformed(dtype):
    source = """f = np.fft
x = f.fft(a, norm='forward'), f.ifft(a, 50, 0), f.irfft(a, b), f.fft2(a), f.ifftn(a)
return x, f.fftn(a, axes=(2, 0), norm='ortho'), f.irfftn(a, axes=[0, 2])"""
    agree(source, COMPLEX.astype(dtype), 33)


@pytest.mark.parametrize(
    "case",
    [
        ("np.fft.fft(a, b)", REAL, 0),
        ("np.fft.irfft(a[..., :1])", COMPLEX),
        ("np.fft.rfft(a)", COMPLEX),
        ("np.fft.fft(a, norm='none')", REAL),
        ("np.fft.fft2(a[0, 0])", REAL),
        ("np.fft.fft2(a, (-1, 8))", REAL),
        ("np.fft.fftn(a, axes=1)", REAL),
        ("np.fft.rfft(a.T), np.fft.rfftn(a)", REAL),
        ("np.fft.rfft(a)", abs(REAL) * 1e306),
        ("np.fft.fft2(a)", (abs(REAL) * 1e36).astype("f4")),
    ],
    ids=lambda case: case[0],
)
def test_what_is_beyond_the_rules_is_left_to_numpy(case):
    agree(*case, native=False)

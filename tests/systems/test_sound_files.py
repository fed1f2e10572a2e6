"""libsndfile writes the files, and reads them back as the oracle."""

import contextlib
import io

import numpy as np
import pytest
import soundfile

import serried as sr
from serried.systems.audio import decoding
from serried.systems.audio.decoding import decode
from tests.systems.studio import Studio, amplitude

FORMATS = [
    *(
        ("WAV", each)
        for each in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "MS_ADPCM")
    ),
    ("WAVEX", "PCM_24"),
    ("FLAC", "PCM_16"),
    ("FLAC", "PCM_24"),
    ("OGG", "VORBIS"),
    ("MP3", "MPEG_LAYER_III"),
]
MAIN_FORMATS = [("WAV", "PCM_16"), ("FLAC", "PCM_16"), ("OGG", "VORBIS"), ("MP3", "MPEG_LAYER_III")]
OPUS = "OGG", "OPUS"
HALF = 0.5**0.5
# What each speaker gives to the left and the right, by ITU-R BS.775.
GAINS = {
    "L": (1, 0),
    "R": (0, 1),
    "C": (HALF, HALF),
    "l": (HALF, 0),
    "r": (0, HALF),
    "c": (0.5, 0.5),
    ".": (0, 0),
}


def encoded(kind, subtype, channels=2, rate=48_000, seconds=0.5):
    """Channel n holds 400 n hertz."""
    samples = 0.4 * np.sin(
        2 * np.pi * 400 * np.outer(np.arange(int(seconds * rate)), 1 + np.arange(channels)) / rate
    )
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind)
    return file.getvalue()


@pytest.mark.parametrize(("channels", "rate"), [(1, 22_050), (2, 44_100)])
@pytest.mark.parametrize("format", FORMATS, ids="-".join)
def test_a_file_decodes_as_libsndfile_reads_it_and_plays_in_tune(format, channels, rate):
    data = encoded(*format, channels, rate)
    sound, (wanted, _) = decode(data, "a"), soundfile.read(io.BytesIO(data), always_2d=True)
    assert (sound.rate, sound.channels) == (rate, channels) and sound.duration == pytest.approx(0.5, abs=0.06)
    assert abs(sound.samples[:11_000] - wanted[:11_000]).max() < (0.01 if format[1] == "PCM_U8" else 1e-3)
    studio = Studio()
    studio.play(sound)
    left, right = studio.settled().T
    assert (amplitude(left, 400), amplitude(right, 400 * channels)) == pytest.approx((0.4, 0.4), rel=0.05)


def assert_mixed_down(data, speakers):
    samples = decode(data, "a").samples
    heard = [amplitude(samples, 400 * (1 + at), 48_000) / 0.4 for at in range(len(speakers))]
    assert np.array(heard) == pytest.approx(np.array([GAINS[each] for each in speakers]), abs=0.08)


@pytest.mark.parametrize("format", [("WAV", "PCM_16"), ("FLAC", "PCM_16")])
@pytest.mark.parametrize("speakers", ["LRC", "LRlr", "LRClr", "LRC.lr", "LRC.clr", "LRC.lrlr"])
def test_surround_sound_is_mixed_down(format, speakers):
    assert_mixed_down(encoded(*format, len(speakers)), speakers)


@pytest.mark.parametrize("format", [("OGG", "VORBIS"), OPUS])
@pytest.mark.parametrize("speakers", ["LCR", "LRlr", "LCRlr", "LCRlr.", "LCRlrc.", "LCRlrlr."])
def test_ogg_has_its_own_order_of_channels(format, speakers):
    assert_mixed_down(encoded(*format, len(speakers)), speakers)


@pytest.mark.parametrize(("mask", "speakers"), [(0x3F, "LRC.lr"), (0xB, "LR."), (0x107, "LRCc"), (0, "LRlr")])
def test_a_wav_file_may_name_its_speakers(mask, speakers):
    data = encoded("WAVEX", "PCM_16", len(speakers))
    assert_mixed_down(data[:40] + mask.to_bytes(4, "little") + data[44:], speakers)


def test_opus_has_its_length_and_its_pitch():
    sound = decode(encoded(*OPUS), "a")
    assert sound.duration == 0.5 and amplitude(sound.samples, 800, 48_000) == pytest.approx(
        (0, 0.4), abs=0.03
    )


def test_an_mp3_that_states_no_length_is_read_to_its_end():
    """Its first frames are the largest, so a guess from them would be short."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 4800)
    soundfile.write(file := io.BytesIO(), np.r_[noise, np.zeros(96_000)], 48_000, format="MP3")
    data = file.getvalue()
    assert decode(data[data.index(data[:2], 4) :], "a").duration == pytest.approx(2.1, abs=0.1)


def test_a_flac_file_from_a_pipe_has_no_length():
    data = encoded("FLAC", "PCM_16")
    assert decode(data[:22] + bytes(4) + data[26:], "a").duration == 0.5


def test_a_wav_file_whose_samples_are_whole_may_be_wrong_about_its_size():
    data = encoded("WAV", "PCM_16")
    assert decode(data[:4] + len(data).to_bytes(4, "little") + data[8:], "a").duration == 0.5


@pytest.mark.parametrize("format", MAIN_FORMATS[1::2])
def test_a_tag_in_front_is_passed_over(format):
    data = encoded(*format)
    tagged = b"ID3\x03\0\0\0\0\x01\x02" + bytes(130) + data
    assert (decode(tagged, "a").samples == decode(data, "a").samples).all()


def test_a_wav_file_from_a_pipe_has_no_length():
    data = encoded("WAV", "PCM_16")
    assert decode(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:], "a").duration == 0.5


@pytest.mark.parametrize("format", [*MAIN_FORMATS[:3], OPUS])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.99])
def test_a_file_that_is_cut_short_is_refused_by_name(format, share):
    data = encoded(*format)
    with pytest.raises(sr.SerriedError, match=r"^sounds/door: it "):
        decode(data[: int(share * len(data))], "sounds/door")


@pytest.mark.parametrize("format", [("OGG", "VORBIS"), OPUS])
def test_an_ogg_file_with_a_lost_or_damaged_page_is_refused(format):
    data = encoded(*format, seconds=4)
    pages = data.split(b"OggS")
    for lost in range(2, len(pages)):
        with pytest.raises(sr.SerriedError, match="damaged"):
            decode(b"OggS".join(pages[:lost] + pages[lost + 1 :]), "a")
    for at in range(100, len(data), 499):
        with pytest.raises(sr.SerriedError, match="damaged"):
            decode(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], "a")
    assert decode(data + b"TAG" + bytes(125), "a").duration == 4


@pytest.mark.parametrize("format", [*MAIN_FORMATS, OPUS])
def test_a_damaged_file_gives_a_sound_or_an_error(format):
    clean, rng = np.frombuffer(encoded(*format, seconds=0.1), np.uint8), np.random.default_rng(0)
    for _ in range(100):
        data = clean.copy()
        data[rng.integers(0, rng.choice([60, len(data)]), 3)] ^= rng.integers(1, 256, 3, np.uint8)
        with contextlib.suppress(sr.SerriedError):
            assert np.isfinite(decode(data.tobytes(), "a").samples).all() and format[0] != "OGG"


def lying_ogg(field):
    data = bytearray(encoded("OGG", "VORBIS"))
    encoder = data.index(b"\x03vorbis") + 7
    count = encoder + 4 + data[encoder]
    data[{"encoder": encoder, "count": count, "comment": count + 4}[field] + 3] = 0x7F
    page, checksum = data.index(b"OggS", 1), 0
    data[page + 22 : page + 26] = bytes(4)
    for byte in data[page : data.index(b"OggS", page + 1)]:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    data[page + 22 : page + 26] = checksum.to_bytes(4, "little")
    return data


@pytest.mark.parametrize("field", ["encoder", "count", "comment"])
def test_an_ogg_file_that_lies_about_its_comments_is_refused(field):
    with pytest.raises(sr.SerriedError, match="damaged"):
        decode(lying_ogg(field), "a")


def test_what_cannot_be_played_is_explained(monkeypatch):
    flac = encoded("FLAC", "PCM_16")
    for data, message in [
        (b"<html>Not found</html>", "not a WAV"),
        (2 * encoded("OGG", "VORBIS"), "several Ogg streams"),
        (flac[:22] + b"\xff" * 4 + flac[26:], "24,000 of 4,294,967,295 frames"),
        (encoded("WAV", "PCM_16", seconds=0), "no samples"),
    ]:
        with pytest.raises(sr.SerriedError, match=message):
            decode(data, "a")
    monkeypatch.setattr(decoding, "MAX_SAMPLES", 30_000)
    with pytest.raises(sr.SerriedError, match="more than 30,000 samples"):
        decode(flac, "a")


def test_arrays_are_taken_as_floats_or_as_pcm():
    for samples in [0, 0.5, -1], np.int16([0, 16384, -32768]), np.uint8([128, 192, 0]):
        assert sr.Sound(samples, 8000).samples.tolist() == [[0], [0.5], [-1]]


@pytest.mark.parametrize(
    "arguments",
    [
        ([],),
        ([np.nan],),
        (np.zeros((2, 100)),),
        ([30_000.0],),
        ("door.wav",),
        ([[0], [0, 0]],),
        ([1j],),
        ([0], 0),
    ],
)
def test_an_array_that_is_no_sound_is_refused(arguments):
    with pytest.raises(sr.SerriedError, match=r"Sound\."):
        sr.Sound(*arguments)


def test_a_saved_sound_is_a_wav_file(tmp_path):
    sr.Sound([(0, 0.25), (-0.5, 3)], 8000).save(tmp_path / "a.wav")
    samples, rate = soundfile.read(tmp_path / "a.wav")
    assert rate == 8000 and samples == pytest.approx(np.array([(0, 0.25), (-0.5, 1)]), abs=1e-4)

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from lenet_bench.data.photos import images_in_photo
from lenet_bench.data.pictures import read_picture
from lenet_bench.data.profile import Profile, measure_profile
from lenet_bench.data.sources import DataOptions, load_dataset
from lenet_bench.errors import InputError
from tests.data import photographs
from tests.data.photographs import grey, on_page, photographed


@pytest.fixture(scope="module")
def digits():
    return load_dataset("mnist-5k", DataOptions()).test.images[:, 0]


@pytest.fixture(scope="module")
def mnist():
    return Profile(**load_dataset("mnist-5k", DataOptions()).profile)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "picture.png"


def normalised_photo(file, profile):
    (image,) = images_in_photo(file, profile)
    return image


def likeness(image, digit):
    """Blurred, since a centre that rounds the other way moves a digit by a pixel."""
    blurred = (ndimage.gaussian_filter(x.squeeze().astype(float), 1.5) for x in (image, digit))
    return np.corrcoef([x.ravel() for x in blurred])[0, 1]


def test_mnists_profile_is_a_20_pixel_box_centred_by_mass_as_the_paper_says(mnist):
    assert (mnist.size, mnist.by_mass, mnist.paper, mnist.solid) == (20, True, 0, False)
    assert (mnist.centre_y, mnist.centre_x) == pytest.approx((14, 14), abs=0.1)


def test_usps_digits_fill_their_image_and_are_centred_by_their_box(real_data):
    usps = Profile(**load_dataset("usps", DataOptions(real_data)).profile)
    assert (usps.size, usps.by_mass, usps.solid) == (16, False, False)


@pytest.mark.parametrize("way", photographs.WAYS, ids=lambda way: way.__name__)
def test_a_photographed_digit_comes_back_as_the_data_set_has_it(way, digits, mnist, rng, file):
    for digit in digits[:2]:
        way(digit, rng, file)
        assert likeness(normalised_photo(file, mnist), digit) > 0.85


@pytest.mark.parametrize("way", photographs.WAYS_OF_SEVERAL[:-1], ids=lambda way: way.__name__)
def test_several_digits_come_back_in_reading_order(way, digits, mnist, rng, file):
    way(digits[:5], rng, file)
    for image, digit in zip(images_in_photo(file, mnist), digits[:5], strict=True):
        assert likeness(image, digit) > 0.85


def drawn(*strokes):
    page = Image.new("L", (300, 160), 255)
    for stroke in strokes:
        ImageDraw.Draw(page).line(stroke, 0, 7)
    return page


def seven(left):
    return [(left, 40), (left + 55, 40), (left + 20, 120)]


@pytest.mark.parametrize(
    ("strokes", "count"),
    [
        ([seven(40), seven(95), seven(200)], 3),
        ([seven(40), seven(150), [(10, 122), (290, 122)]], 2),
        ([seven(40), [(110, 80), (135, 80)], seven(150)], 2),
        ([seven(100), [(60, 8), (60, 150), (200, 150)]], 1),
    ],
    ids=["touching", "standing on a line", "with a hyphen", "between two axes"],
)
def test_what_joins_or_surrounds_digits_is_no_part_of_them(strokes, count, mnist, file):
    drawn(seven(100)).save(file)
    alone = normalised_photo(file, mnist)
    drawn(*strokes).save(file)
    assert [likeness(image, alone) > 0.9 for image in images_in_photo(file, mnist)] == [
        True
    ] * count


def test_a_four_in_two_strokes_that_all_but_touch_is_one_digit(mnist, file):
    drawn([(105, 35), (100, 90), (135, 90)], [(144, 35), (144, 120)]).save(file)
    assert len(images_in_photo(file, mnist)) == 1


def test_a_square_eight_is_not_taken_for_a_box(mnist, file):
    drawn([(99, 80), (160, 80), (160, 20), (99, 20), (99, 140), (160, 140), (160, 80)]).save(file)
    assert ndimage.label(normalised_photo(file, mnist)[0] < 127)[1] == 3


def test_a_character_in_two_pieces_stays_whole_where_the_classes_are_no_digits(mnist, file):
    drawn([(100, 40), (100, 120)], [(130, 40), (130, 120)]).save(file)
    assert [len(images_in_photo(file, mnist, several)) for several in (True, False)] == [2, 1]


def test_a_page_of_more_marks_than_the_limit_is_refused(mnist, file):
    grey(255 - np.tile(np.pad(np.full((16, 3), 255), 4), (9, 30))).save(file)
    with pytest.raises(InputError, match="more marks than the limit of 200"):
        images_in_photo(file, mnist)


def test_a_twelve_megapixel_photo_is_read(digits, mnist, rng, file):
    photographs.phone(digits[0], rng, file, (4032, 3024))
    assert likeness(normalised_photo(file, mnist), digits[0]) > 0.85


def test_an_image_from_the_data_set_or_its_negative_is_left_as_it_is(digits, mnist, file):
    for digit in digits[:20]:
        for pixels in (digit, 255 - digit):
            Image.fromarray(pixels).save(file)
            assert np.array_equal(normalised_photo(file, mnist)[0], digit)


def test_specks_are_dropped_but_a_loose_bar_is_kept(mnist, file):
    page = np.full((300, 400), 255)
    page[100:200, 150:162] = page[80:92, 150:210] = 0
    grey(page).save(file)
    clean = normalised_photo(file, mnist)
    page[20:24, 30:34] = page[280:283, 380:383] = page[150:153, 230:233] = 0
    grey(page).save(file)
    assert np.array_equal(normalised_photo(file, mnist), clean)
    assert np.count_nonzero(clean[0].max(axis=0) > 127) == 60 * 20 / 120


def speck():
    page = np.full((300, 400), 240)
    page[100:104, 100:104] = 0
    return grey(page)


BLANKS = {
    "white": lambda rng: Image.new("RGB", (200, 200), "white"),
    "black": lambda rng: Image.new("L", (28, 28)),
    "one pixel": lambda rng: Image.new("L", (1, 1), 9),
    "transparent": lambda rng: Image.new("RGBA", (50, 50)),
    "a speck": lambda rng: speck(),
    "an empty box": lambda rng: grey(
        255 - 255 * photographs.outlined(np.zeros((99, 99)), "rectangle", [(9, 9, 85, 90)])
    ),
    "grain": lambda rng: grey(rng.normal(200, 12, (150, 150))),
    "shadows": lambda rng: grey(photographed(np.zeros((150, 200)), rng)),
    "ruled": lambda rng: grey(photographed(photographs.ruled_page(), rng)),
}


@pytest.mark.parametrize("kind", BLANKS)
def test_a_blank_page_is_refused(kind, mnist, rng, file):
    for _ in range(4):
        BLANKS[kind](rng).save(file)
        with pytest.raises(InputError, match=r"picture\.png is blank"):
            normalised_photo(file, mnist)


def test_data_that_is_dark_on_light_gets_its_photos_dark_on_light(digits, rng, file):
    profile = measure_profile(255 - digits[:100, None], 0)
    photographs.light_on_dark(digits[0], rng, file)
    assert likeness(normalised_photo(file, profile), 255 - digits[0]) > 0.85


def test_a_solid_shape_keeps_its_shading(file):
    shapes = np.zeros((9, 1, 20, 20), np.uint8)
    shapes[:, :, 2:18, 5:10], shapes[:, :, 2:18, 10:15] = 255, 130
    grey(255 - np.pad(shapes[0, 0].repeat(5, 0).repeat(5, 1), (9, 40))).save(file)
    result = normalised_photo(file, measure_profile(shapes, 0))
    np.testing.assert_allclose(result, shapes[0], atol=1)


def test_marks_of_many_sizes_are_not_brought_to_one(digits, rng, file):
    pages = np.array([255 * on_page(digit, rng, (48, 48)) for digit in digits[:40]]).astype("u1")
    grey(255 - pages[0].repeat(4, 0).repeat(4, 1)).save(file)
    assert np.array_equal(normalised_photo(file, measure_profile(pages[:, None], 0))[0], pages[0])


def test_a_picture_for_colour_data_is_only_resized(rng, file):
    images = rng.integers(0, 256, (9, 3, 8, 8), np.uint8)
    Image.fromarray(images[0].transpose(1, 2, 0).repeat(5, 0).repeat(5, 1)).save(file)
    assert np.array_equal(normalised_photo(file, measure_profile(images, 0)), images[0])


@pytest.mark.parametrize(
    ("mode", "kind"), [("1", "png"), ("P", "gif"), ("LA", "png"), ("CMYK", "tiff"), ("F", "tiff")]
)
def test_every_colour_mode_gives_the_same_grey(mode, kind, digits, file):
    pixels = 255 * (digits[0] > 127).astype(np.uint8)
    Image.fromarray(pixels).convert(mode).save(file, kind)
    assert np.array_equal(read_picture(file, 28), pixels[None])


@pytest.mark.parametrize("mode", ["L", "RGBA", "P", "I;16"])
@pytest.mark.parametrize(("tag", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_an_uncompressed_tiff_with_a_rotation_tag_is_upright(mode, tag, turns, digits, file):
    upright = digits[0, :, 3:]
    Image.fromarray(np.rot90(upright, turns)).convert(mode).save(file, "tiff", tiffinfo={274: tag})
    assert np.array_equal(read_picture(file, 28), upright[None])


def test_a_cut_out_sheet_keeps_its_own_colour_behind_it(file):
    sheet = np.full((40, 40, 2), (220, 255), np.uint8)
    sheet[10:30, 18:22, 0] = 0
    Image.fromarray(np.pad(sheet, ((3, 3), (3, 3), (0, 0)))).save(file)
    assert np.array_equal(read_picture(file, 46)[0], np.pad(sheet[..., 0], 3, "edge"))


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_picture_past_the_limit_is_refused_on_its_header(side, file):
    file.write_bytes(f"P5 {side} {side} 255\n".encode())
    with pytest.raises(InputError, match="more pixels than the limit of 120,000,000"):
        read_picture(file, 28)

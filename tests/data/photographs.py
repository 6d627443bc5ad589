"""A data set's digits, rendered as people photograph, scan and draw them."""

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy import ndimage


def on_page(digit, rng, page=(300, 400), share=(0.3, 0.7)):
    """The digit's ink, in 0 to 1, enlarged and put anywhere on a page."""
    side = int(min(page) * rng.uniform(*share))
    large = np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC))
    top, left = (rng.integers(4, length - side - 4) for length in page)
    ink = np.zeros(page, np.float32)
    ink[top : top + side, left : left + side] = large / 255
    return ink


def skeleton(mask):
    """Zhang and Suen's thinning."""
    mask = np.pad(mask, 1)
    ring = [(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)]
    while True:
        before = mask.sum()
        for a, b, c, d in ((0, 2, 4, 6), (4, 6, 0, 2)):
            near = np.array([np.roll(mask, step, (0, 1)) for step in ring])
            count, turns = near.sum(0), (~near & np.roll(near, -1, 0)).sum(0)
            side = ~(near[b] & near[c] & (near[a] | near[d]))
            mask = mask & ~((count >= 2) & (count <= 6) & (turns == 1) & side)
        if mask.sum() == before:
            return mask[1:-1, 1:-1]


def thin(digit, side=112):
    large = np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC))
    return 255 * skeleton(large > 90).astype(np.uint8)


def grey(values):
    return Image.fromarray(np.clip(values, 0, 255).astype(np.uint8))


def lighting(page, rng):
    """A lamp to one side, dark corners and the soft edge of a shadow."""
    y, x = np.ogrid[-1 : 1 : page[0] * 1j, -1 : 1 : page[1] * 1j]
    lamp, shadow = (np.cos(a) * x + np.sin(a) * y for a in rng.uniform(0, 2 * np.pi, 2))
    edge = 0.85 + 0.15 * np.tanh(15 * (shadow - rng.uniform(-0.5, 0.5)))
    return ((0.8 + 0.14 * lamp) * (1 - 0.12 * (x**2 + y**2)) * edge).astype(np.float32)


def photographed(ink, rng, contrast=0.8):
    return 240 * lighting(ink.shape, rng) * (1 - contrast * ink) + rng.normal(0, 3, ink.shape)


def dark_on_paper(digit, rng, path):
    grey(235 - 205 * on_page(digit, rng)).save(path, "jpeg")


def light_on_dark(digit, rng, path):
    ink = on_page(digit, rng)
    grey((50 + 190 * ink) * lighting(ink.shape, rng) + rng.normal(0, 3, ink.shape)).save(
        path, "jpeg"
    )


def small_in_a_corner(digit, rng, path):
    grey(255 - 255 * on_page(digit, rng, share=(0.12, 0.2))).save(path, "bmp")


def thin_pen(digit, rng, path):
    ink = on_page(ndimage.grey_dilation(thin(digit), 2), rng, share=(0.4, 0.7))
    grey(photographed(ink, rng, 0.6)).save(path, "jpeg")


def uneven_light(digit, rng, path):
    grey(photographed(on_page(digit, rng), rng)).save(path, "jpeg")


def phone(digit, rng, path, size=(400, 300)):
    """Blue ink on warm paper, stored on its side with an EXIF tag that says so."""
    ink = on_page(digit, rng)[..., None]
    colours = ((1 - ink) * (245, 235, 215) + ink * (30, 40, 130)) * lighting((300, 400), rng)[
        ..., None
    ]
    exif = Image.Exif()
    exif[0x0112] = 6
    grey(colours).resize(size).transpose(Image.Transpose.ROTATE_90).save(path, "jpeg", exif=exif)


def transparent(digit, rng, path):
    """All of the picture is in its alpha channel."""
    image = Image.new("RGB", (200, 150), ("black", "white", "red")[rng.integers(3)])
    image.putalpha(grey(255 * on_page(digit, rng, (150, 200))))
    image.save(path, "png")


def sixteen_bit(digit, rng, path):
    ink = on_page(digit, rng, (150, 200))
    Image.fromarray((60_000 - 50_000 * ink).astype(np.uint16)).save(path, "png")


def cropped_tight(digit, rng, path):
    image = Image.fromarray(digit)
    image = image.crop(image.getbbox())
    grey(255 - np.asarray(image.resize((5 * image.width, 5 * image.height)))).save(path, "png")


def sheet_on_a_table(digit, rng, path):
    sheet = grey(230 - 190 * on_page(digit, rng, (170, 190), (0.5, 0.8)))
    turn = {"angle": rng.uniform(-3, 3), "expand": True}
    table = Image.new("L", (400, 300), 60)
    table.paste(sheet.rotate(**turn), (90, 50), Image.new("1", sheet.size, 1).rotate(**turn))
    grey(np.asarray(table) + rng.normal(0, 3, (300, 400))).save(path, "jpeg")


def ruled_page(page=(300, 400)):
    lines = Image.new("F", page[::-1])
    for y in range(20, page[0], 40):
        ImageDraw.Draw(lines).line([(0, y), (page[1], y + 9)], 0.35, 2)
    return np.asarray(lines)


def ruled_paper(digit, rng, path):
    grey(photographed(np.maximum(on_page(digit, rng), ruled_page()), rng)).save(path, "jpeg")


def askew(ink, rng):
    """As a camera held by hand sees a page: a little turned, and from a little to one side."""
    image = Image.fromarray(np.pad(ink, 30).astype(np.float32))
    width, height = image.size
    quad = np.array([0, 0, 0, height, width, height, width, 0]) + rng.uniform(-9, 9, 8)
    turned = image.transform(image.size, Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)
    return np.asarray(turned.rotate(rng.uniform(-3, 3), Image.Resampling.BILINEAR))


def outlined(ink, shape, boxes, width=3):
    lines = Image.new("F", ink.shape[::-1])
    for box in boxes:
        getattr(ImageDraw.Draw(lines), shape)(box, outline=0.9, width=width)
    return np.maximum(ink, lines)


def in_a_box(digit, rng, path):
    ink = np.pad(on_page(digit, rng, (150, 130), (0.6, 0.9)), 40)
    ink = outlined(ink, "rectangle", [(40, 40, 170, 190)], int(rng.integers(2, 6)))
    grey(photographed(askew(ink, rng), rng)).save(path, "jpeg")


def touching_its_box(digit, rng, path):
    ink = np.pad(enlarged(digit, 150), 40)
    rows = np.flatnonzero(ink.max(axis=1) > 0.5)
    ink = outlined(ink, "rectangle", [(45, rows[0] - 25, 190, rows[-1] - rng.integers(5))])
    grey(photographed(askew(ink, rng), rng)).save(path, "jpeg")


def circled(digit, rng, path):
    ink = outlined(np.pad(enlarged(digit, 110), 70), "ellipse", [(40, 35, 210, 215)], 5)
    grey(photographed(askew(ink, rng), rng)).save(path, "jpeg")


def plotted(digit, rng, path):
    """Matplotlib's imshow, in one of three colour maps, with or without a colour bar."""
    axes = Figure((4, 3), 80).subplots()
    shown = axes.imshow(digit, cmap=rng.choice(["viridis", "gray", "binary"]))
    axes.set_title("Sample 128")
    if rng.random() < 0.5:
        axes.figure.colorbar(shown)
    axes.figure.savefig(path, format="png")


def enlarged(digit, side):
    large = Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)
    return np.asarray(large, np.float32) / 255


def written(digits, rng, gaps=(8, 30), width=520):
    """Digits of somewhat different sizes in a line, with so many pixels between their boxes."""
    ink, left = np.zeros((130, width), np.float32), 10
    for digit in digits:
        large = enlarged(digit, int(rng.integers(75, 95)))
        large = large[:, ndimage.binary_fill_holes(large.max(axis=0) > 0.3)]
        top = rng.integers(12, 28)
        place = ink[top : top + len(large), left : left + large.shape[1]]
        np.maximum(place, large, out=place)
        left += large.shape[1] + rng.integers(*gaps)
    return ink


def in_a_line(digits, rng, path):
    grey(photographed(askew(written(digits, rng), rng), rng)).save(path, "jpeg")


def crowded(digits, rng, path):
    """Neighbours overlap by up to a tenth of their height, and often touch."""
    grey(photographed(askew(written(digits, rng, (-6, 8)), rng), rng)).save(path, "jpeg")


def in_two_lines(digits, rng, path):
    ink = np.vstack([written(line, rng, width=330)[10:120] for line in (digits[:3], digits[3:])])
    grey(photographed(askew(ink, rng), rng)).save(path, "jpeg")


def underlined(digits, rng, path):
    ink = outlined(written(digits, rng), "rectangle", [(5, 120, 500, 122)])
    grey(photographed(askew(ink, rng), rng)).save(path, "jpeg")


def on_a_form(digits, rng, path):
    """A box for each digit and one to spare, joined or apart."""
    cells = [np.pad(enlarged(digit, 80), 10) for digit in (*digits, 0 * digits[0])]
    inset = rng.choice([0, 6])
    boxes = [(5 + 100 * at + inset, 5, 107 + 100 * at - inset, 105) for at in range(len(cells))]
    ink = outlined(np.pad(np.hstack(cells), (5, 10)), "rectangle", boxes)
    grey(photographed(askew(ink, rng), rng)).save(path, "jpeg")


WAYS = [
    *(dark_on_paper, light_on_dark, small_in_a_corner, thin_pen, uneven_light, phone),
    *(transparent, sixteen_bit, cropped_tight, sheet_on_a_table, ruled_paper),
    *(in_a_box, touching_its_box, circled, plotted),
]
WAYS_OF_SEVERAL = [in_a_line, in_two_lines, underlined, on_a_form, crowded]

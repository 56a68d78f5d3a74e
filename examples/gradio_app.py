"""A local page for trying settings on one photo: python gradio_app.py

Needs the `demo` extra. Gradio listens on loopback unless GRADIO_SERVER_NAME is set, as it is in a Hugging Face Space.
"""

import html
import tempfile
from pathlib import Path

import gradio as gr
import numpy as np
from PIL import Image

from ucldehaze import DehazeError, Dehazer
from ucldehaze.files import read_rgb

PREVIEW_SIZE = 1400  # pixels on the longer side
MAX_MEGAPIXELS = 200
CACHE_SECONDS = 3600  # after which uploads and downloads are deleted

dehazer = Dehazer.from_pretrained()


def load_photo(path):
    """Estimate the haze once. Return the state for the sliders, the score and the transmission map."""
    if not path:
        return None, None, None
    try:
        pixels = read_rgb(Path(path), MAX_MEGAPIXELS)
    except DehazeError as error:
        raise convert_error(error, path) from error
    haze, preview = dehazer.estimate(pixels), Image.fromarray(pixels)
    preview.thumbnail((PREVIEW_SIZE, PREVIEW_SIZE))
    transmission = Image.fromarray(np.uint8(255 * haze.transmission)).resize(preview.size, Image.Resampling.BILINEAR)
    return (preview, haze), round(haze.score, 2), transmission.reduce(3)


def render_preview(photo, strength, white_balance):
    """Apply the stored estimate to the preview, and clear the download, which the change has outdated."""
    if not photo:
        return None, None
    preview, haze = photo
    return (preview, dehazer.dehaze(preview, haze=haze, strength=strength, white_balance=white_balance)), None


def export_photo(path, strength, white_balance):
    """Write the full-size result, with its metadata, into Gradio's cache."""
    if not path:
        raise gr.Error("Choose a photo first.")
    directory = tempfile.mkdtemp(dir=Path(path).parent)
    options = {"strength": strength, "white_balance": white_balance, "max_megapixels": MAX_MEGAPIXELS}
    try:
        result = dehazer.dehaze_file(path, directory, **options)
    except DehazeError as error:
        raise convert_error(error, path) from error
    return str(result.rename(result.with_stem(f"{result.stem}_dehazed")))


def convert_error(error, path):
    """Return `error` for the page, which renders messages as HTML, without the server's path."""
    return gr.Error(html.escape(str(error).replace(str(path), Path(path).name)), print_exception=False)


with gr.Blocks(title="ucldehaze", analytics_enabled=False, delete_cache=(CACHE_SECONDS, CACHE_SECONDS)) as demo:
    photo = gr.State()
    with gr.Row():
        with gr.Column(scale=1):
            upload = gr.File(label="Photo", height=140)
            strength = gr.Slider(0, 2, 1, step=0.05, label="Strength")
            white_balance = gr.Slider(0, 1, 0, step=0.05, label="White balance")
            score = gr.Number(label="Haze score", interactive=False)
            transmission = gr.Image(label="Transmission (dark is dense haze)", interactive=False, buttons=[])
            export = gr.Button("Export at full size", variant="primary")
            download = gr.File(label="Download", interactive=False, height=60)
        comparison = gr.ImageSlider(label="Before and after", format="jpeg", interactive=False, scale=3, max_height=900)
    settings = [strength, white_balance]
    upload.change(load_photo, upload, [photo, score, transmission])
    gr.on(
        [photo.change, strength.change, white_balance.change],
        render_preview,
        [photo, *settings],
        [comparison, download],
        trigger_mode="always_last",
        show_progress="hidden",
    )
    export.click(export_photo, [upload, *settings], download)

if __name__ == "__main__":
    demo.launch(max_file_size="500mb", footer_links=[])

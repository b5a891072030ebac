"""Inputs like those that the models were trained on, for calibration and for measuring errors."""

from pathlib import Path

import numpy as np

import models

SENTENCES = """
The ferry leaves the harbour at dawn, unless the fog is too thick to see the buoys.
How do I reset a router that has forgotten its own password?
She planted tomatoes along the south wall and beans wherever there was room.
Interest rates rose for the third time this year, and house prices began to fall.
A compiler turns a program into instructions that a processor can run.
My train was cancelled, so I walked home along the canal in the rain.
Whisk the eggs with the sugar until pale, then fold in the flour a little at a time.
The committee could not agree on a budget and will meet again in March.
What is the difference between a virus and a bacterium?
He scored twice in the second half, but the visitors still won by a goal.
Glaciers carved these valleys long before anyone came to live in them.
Please return the signed form by Friday, with a copy of your passport.
The film is too long, and its ending makes no sense at all.
Our cat sleeps on the warm lid of the printer and refuses to be moved.
Light from the nearest star takes more than four years to reach us.
The parcel arrived two days late, with one corner crushed and the lamp inside broken.
Can you recommend a quiet hotel within walking distance of the old town?
The court ruled that the contract had never been valid.
Children learn to speak years before they learn to read.
Turn off the power at the mains before you take the cover off the socket.
Wheat, barley and lentils were among the first plants to be farmed.
I have had a headache since Tuesday, and bright light makes it worse.
The orchestra played the slow movement so softly that nobody dared to cough.
A prime number has no divisors but itself and one.
Strong winds will reach the coast tonight, with snow on higher ground by morning.
They sold the bakery after thirty years and bought a small boat.
The new phone has a better camera, though its battery lasts no longer than the old one.
Why do leaves change colour in autumn?
The museum is closed on Mondays and free on the first Sunday of each month.
Exports fell sharply after the strike at the port entered its second week.
Nobody told me that the meeting had moved to the other building.
Bees find their way home by the angle of the sun.
""".strip().splitlines()


def sentences(tokenizer: Path, names: list[str]) -> list[models.Inputs]:
    """A batch of one for each, with the inputs of these names."""
    from tokenizers import Tokenizer

    coder = Tokenizer.from_file(str(tokenizer))
    coder.no_padding()
    rows = (np.array([coder.encode(sentence).ids]) for sentence in SENTENCES)
    inputs = ({"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0} for ids in rows)
    return [{name: each[name] for name in names} for each in inputs]


def images(count: int, seed: int) -> list[models.Inputs]:
    """Parts of the photograph that comes with Matplotlib, normalised as for ImageNet."""
    from matplotlib import cbook
    from PIL import Image

    photograph, random = Image.open(cbook.get_sample_data("grace_hopper.jpg")), np.random.default_rng(seed)

    def part() -> models.Inputs:
        side = int(random.integers(224, min(photograph.size)))
        left, top = (int(random.integers(0, size - side)) for size in photograph.size)
        pixels = np.asarray(photograph.crop((left, top, left + side, top + side)).resize((224, 224))) / 255
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}

    return [part() for _ in range(count)]

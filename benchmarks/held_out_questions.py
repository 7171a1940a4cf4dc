"""Questions with a list of choices that no default was tuned on. They are model-labelled."""

from __future__ import annotations

from benchmarks.questions import Task

TASKS = {
    "Languages": Task(
        "Which language do most people speak in {}?",
        {
            "Brazil": "Portuguese",
            "Mexico": "Spanish",
            "Egypt": "Arabic",
            "Austria": "German",
            "Iran": "Persian",
            "Australia": "English",
            "Quebec": "French",
            "Beijing": "Mandarin",
            "Flanders": "Dutch",
            "Moscow": "Russian",
        },
        ("Thai", "Italian"),
    ),
    "Painters": Task(
        "Name the painter of {}.",
        {
            "the Mona Lisa": "Leonardo da Vinci",
            "The Starry Night": "Vincent van Gogh",
            "Guernica": "Pablo Picasso",
            "The Scream": "Edvard Munch",
            "The Night Watch": "Rembrandt",
            "Water Lilies": "Claude Monet",
            "Girl with a Pearl Earring": "Johannes Vermeer",
            "The Kiss": "Gustav Klimt",
            "The Birth of Venus": "Sandro Botticelli",
            "Nighthawks": "Edward Hopper",
        },
        ("The Master of Delft",),
    ),
    "Matter": Task(
        "At room temperature, is {} a solid, a liquid or a gas?",
        {
            "oxygen": "gas",
            "mercury": "liquid",
            "iron": "solid",
            "helium": "gas",
            "olive oil": "liquid",
            "table salt": "solid",
            "methane": "gas",
            "ethanol": "liquid",
            "granite": "solid",
            "vinegar": "liquid",
        },
    ),
    "Departments": Task(
        'Which department should get this message? "{}"',
        {
            "I was charged twice this month.": "billing",
            "My parcel has not arrived yet.": "shipping",
            "The app crashes when I open it.": "technical support",
            "I would like to apply for the open job.": "recruiting",
            "Please send me last month's invoice.": "billing",
            "Can you deliver to a new address?": "shipping",
            "The screen shows error 504 at login.": "technical support",
            "Here is my CV for the internship.": "recruiting",
            "Why did my monthly fee go up?": "billing",
            "The courier left the box in the rain.": "shipping",
        },
    ),
    "Yes or no": Task(
        "{}",
        {
            "Is the Sun a star?": "yes",
            "Can pigs fly?": "no",
            "Is Spain in Europe?": "yes",
            "Is ice hotter than steam?": "no",
            "Do bees make honey?": "yes",
            "Is the Sahara an ocean?": "no",
            "Does a triangle have three sides?": "yes",
            "Is a violin a wind instrument?": "no",
            "Do trees need light?": "yes",
            "Is the Moon larger than the Earth?": "no",
        },
    ),
    "Corrections": Task(
        "{}",
        {
            "My friend says that Mars is the largest planet. Which is it really?": "Jupiter",
            "Is Venus the planet nearest to the Sun? If not, which is?": "Mercury",
            "I thought that Saturn was called the red planet. Which one is?": "Mars",
            "Is it Mars or Saturn that has wide rings?": "Saturn",
            "Of Mercury, Venus and Neptune, which is farthest from the Sun?": "Neptune",
            "Is Mercury the hottest planet, or is another one hotter?": "Venus",
            "It is not Neptune that has the Great Red Spot. Which planet has?": "Jupiter",
            "Does Titan orbit Jupiter or Saturn?": "Saturn",
            "Someone told me that Olympus Mons is on Venus. Where is it?": "Mars",
            "Which is smaller, Neptune or Mercury?": "Mercury",
        },
    ),
}

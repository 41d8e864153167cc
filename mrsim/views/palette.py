"""The colours of every figure and page. They build on Okabe and Ito's colour-blind-safe set."""

BLUE, SKY, ORANGE, GREEN = "#0072B2", "#56B4E9", "#E69F00", "#009E73"
VERMILION, PURPLE, YELLOW = "#D55E00", "#CC79A7", "#F0E442"
INK, MUTED, GREY, RULE, WASH = "#1F2933", "#5F6B76", "#A9B1B9", "#DDE2E6", "#F4F6F8"
PAPER = "#FFFFFF"
RED = "#A61C00"  # darker than vermilion, to stand apart from orange for every reader

SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, MUTED, INK)  # for arms, in this order

# What an attempt was to its job: the colour, and the legend's words. Later ones lie on top.
ROLES = {
    "reduce": (ORANGE, "reduce"),
    "map": (SKY, "map"),
    "outrun": (GREY, "stopped, not needed"),
    "unanswered": (RED, "sent, never answered"),
    "backup": ("#9B4F96", "backup"),
    "rerun": (GREEN, "run again"),
    "failed": (INK, "failed"),
    "lost": (RED, "lost work"),
}

STREAM_COLOURS = {"input": BLUE, "shuffle": ORANGE, "output": GREEN}

# What a fault did to a machine.
STATES = {
    "slow": ("#F4E791", "slow machine"),
    "cut": ("#DCD6EE", "paused or cut off"),
    "down": ("#F6DDD7", "machine down"),
}

# The causes that `explain` tells apart.
CAUSE_COLOURS = {
    "start-up": GREY,
    "waiting for a slot": "#B9DFF5",
    "waiting for a job": MUTED,
    "computing": SKY,
    "reading and writing": BLUE,
    "remote reads": "#9B4F96",
    "shuffle": ORANGE,
    "uneven data": PURPLE,
    "a straggler": YELLOW,
    "noticing a failure": RED,
    "redone work": GREEN,
}


def tint(colour: str, strength: float = 0.45, paper: str = PAPER) -> str:
    """The colour, thinned with that of the paper."""
    pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(paper[1:]), strict=True)
    return "#" + bytes(round(under + (over - under) * strength) for over, under in pairs).hex()


# What stands for a colour on a dark page. Those that are not listed suit both.
DARK = {
    PAPER: "#15181C",
    INK: "#E4E8EC",
    MUTED: "#9DA8B3",
    GREY: "#6F7A85",
    RULE: "#39414A",
    WASH: "#21262C",
    RED: "#F2555A",
    BLUE: "#2B86C5",
    "#9B4F96": "#B868B3",
    STATES["slow"][0]: "#4A4514",
    STATES["cut"][0]: "#3B3459",
    STATES["down"][0]: "#4A2622",
}
DARK |= {tint(c): tint(DARK.get(c, c), paper=DARK[PAPER]) for c, _ in ROLES.values()}


def themed(colour: str) -> str:
    """The colour in CSS, for a page or card that may be light or dark."""
    return f"light-dark({colour}, {DARK[colour]})" if colour in DARK else colour

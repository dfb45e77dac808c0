"""The examples in the README, docs/ and conf/."""
import re

import yaml

from .program import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def blocks(page, language):
    """A page's fenced blocks in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text(), re.S | re.M)


def block(page, language, containing):
    (found,) = (text for text in blocks(page, language) if containing in text)
    return found


def yaml_examples():
    """Each by a name for a test."""
    return {
        f"{page.stem}-{number}": text
        for page in PAGES
        for number, text in enumerate(blocks(page, "yaml"), 1)
    }


def sandboxfiles():
    """Every example Sandboxfile, by a name for a test."""
    found = {
        name: text for name, text in yaml_examples().items() if "sandboxes" in yaml.safe_load(text)
    }
    starter = (REPOSITORY / "conf/Sandboxfile.starter").read_text()
    manifests = yaml.safe_load_all((REPOSITORY / "conf/kubernetes/agent.yaml").read_text())
    (kubernetes,) = (m["data"]["Sandboxfile"] for m in manifests if m["kind"] == "ConfigMap")
    return {
        **found,
        "starter": starter,
        "starter-uncommented": re.sub(r"# (- |\w+: )", r"\1", starter),
        "compose": (REPOSITORY / "conf/compose/Sandboxfile").read_text(),
        "kubernetes": kubernetes,
    }

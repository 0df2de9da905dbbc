"""A MkDocs hook that shows each notebook as a page, with the notebook itself to download."""

import json
import shutil
from pathlib import Path

from mkdocs.structure.files import File


class Notebook(File):
    def is_documentation_page(self):
        return True


def on_files(files, config):
    for file in [file for file in files if file.src_uri.endswith(".ipynb")]:
        files.remove(file)
        files.append(Notebook(file.src_uri, file.src_dir, file.dest_dir, config.use_directory_urls))
    return files


def on_page_markdown(markdown, page, **_):
    if not isinstance(page.file, Notebook):
        return markdown
    blocks = []
    for cell in json.loads(markdown)["cells"]:
        text = "".join(cell["source"])
        blocks.append(text if cell["cell_type"] == "markdown" else f"```python\n{text}\n```")
    name = Path(page.file.src_uri).name
    blocks.insert(1, f'To see its output, run <a href="{name}" download>{name}</a> in Jupyter.')
    return "\n\n".join(blocks)


def on_post_build(config):
    for notebook in Path(config.docs_dir).glob("tutorials/*.ipynb"):
        shutil.copy(notebook, Path(config.site_dir) / "tutorials")

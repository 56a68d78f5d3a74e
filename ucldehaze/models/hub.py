"""The Hugging Face Hub. Its client is imported on use, since that is slow and most programs never need it."""

import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ucldehaze.errors import DehazeError, format_error


def download_files(
    repo_id: str, names: Sequence[str], revision: str | None = None, optional_names: Sequence[str] = ()
) -> Path:
    """Download files from one commit, even if the branch moves meanwhile, and return their directory.

    An optional file may be absent from the repository, but a failure to download it is an error.
    """
    from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    with _translate_hub_errors(repo_id, is_upload=False):
        snapshot = Path(hf_hub_download(repo_id, names[0], revision=revision)).parent  # named after its commit
        for name in names[1:]:
            hf_hub_download(repo_id, name, revision=snapshot.name)
        for name in optional_names:
            if try_to_load_from_cache(repo_id, name, revision=snapshot.name) is not _CACHED_NO_EXIST:
                with suppress(RemoteEntryNotFoundError):
                    hf_hub_download(repo_id, name, revision=snapshot.name)
    return snapshot


def upload_directory(
    save: Callable[[Path], None], repo_id: str, preserved_names: Collection[str], *, private: bool, token: str | None
) -> str:
    """Commit the files that `save` writes, except existing `preserved_names`, and return the commit's URL."""
    from huggingface_hub import HfApi

    api = HfApi(token=token)
    with tempfile.TemporaryDirectory() as directory, _translate_hub_errors(repo_id, is_upload=True):
        save(Path(directory))
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        info = api.model_info(repo_id)
        if private and not info.private:  # `create_repo` ignores `private` for an existing repository
            raise DehazeError(f"{repo_id} exists and is public: make it private, or pass private=False")
        existing_names = [file.rfilename for file in info.siblings or () if file.rfilename in preserved_names]
        return api.upload_folder(repo_id=repo_id, folder_path=directory, ignore_patterns=existing_names).commit_url


@contextmanager
def _translate_hub_errors(repo_id: str, *, is_upload: bool) -> Iterator[None]:
    from huggingface_hub import constants, errors

    try:
        yield
    except DehazeError:
        raise
    except Exception as error:  # an interrupted transfer raises the types of the client's HTTP library
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        status = getattr(response, "status_code", None)
        if constants.HF_HUB_OFFLINE:
            cause = "needs the Hugging Face Hub, and offline mode is on: unset HF_HUB_OFFLINE"
        elif isinstance(error, OSError) and error.filename:
            cause = f"cannot be stored locally ({format_error(error)}): set HF_HOME to a writable directory"
        elif isinstance(error, errors.GatedRepoError):
            cause = "is gated: accept its terms on the Hugging Face Hub, and log in with `hf auth login`"
        elif is_upload and status in (401, 403):
            cause = "cannot be written with this token: log in with `hf auth login`, using one with write access"
        elif status == 403:
            cause = "cannot be read with this token (403): check its permissions, and any proxy"
        elif isinstance(error, errors.RepositoryNotFoundError) or status == 401:
            cause = "is not a directory, and the Hugging Face Hub has no such repository for you: check the name, and "
            cause += "if it is private, log in with `hf auth login`"
        elif isinstance(error, errors.RevisionNotFoundError):
            cause = "has no such revision on the Hugging Face Hub: check the branch, tag or commit"
        elif status == 404:
            cause = "on the Hugging Face Hub is not a ucldehaze model, since a file is missing: check the name"
        else:
            cause = "is not a directory, and the transfer with the Hugging Face Hub failed "
            cause += f"({status or type(error).__name__}): check the name and the connection, and try again"
        raise DehazeError(f"{repo_id} {cause}") from error

from kfc_runtime.tasks import alongside as alongside

"""The JSON fields that the docs of release 0.1.0 name."""


def names(text):
    return set(text.split())


PREDICTION = names("image label class_id nearest confidence novelty")
REPORT = names("""file_bytes header_bytes shared_bytes class_bytes scale_bytes extractor_bytes
save_copy_bytes flash_bytes full_file_bytes full_flash_bytes budget_bytes max_classes classes_left
method feature_dim extractor_identity revision plan classes ram""")
RAM = names("""source runtime_bytes extractor_bytes model_bytes predict_peak_bytes learn_peak_bytes
full_predict_peak_bytes full_learn_peak_bytes""")
PLAN = names("shared_rank shared_bits class_rank class_bits mean_bits")
CLASS_RATES = names("accuracy accepted accepted_wrong untaught_rejected")
TALLY = CLASS_RATES | names("images taught_images untaught_images accuracy_interval")
EVALUATION = TALLY | names("""revision accept_rate worst_class_accuracy classes confused untested
unreadable warnings failures""")
COMPARISON = names("""method feature_dim max_classes smallest_budget_bytes ample_budget_bytes
suggested_budget_bytes budgets unreadable warnings""")
BUDGET = names("budget_bytes most_classes plan shared_bytes bytes_per_class measured")
FROZEN = names("file bytes labels region input input_shape checked differing")


def assert_fields(found, fields):
    assert not fields - set(found)


def assert_report(report):
    assert_fields(report, REPORT)
    assert_fields(report["ram"], RAM)
    assert_fields(report["plan"], PLAN)
    assert_fields(report["classes"][0], names("label class_id images bytes"))
    parts = ("header_bytes", "shared_bytes", "class_bytes")
    assert report["file_bytes"] == sum(report[part] for part in parts)


def assert_evaluation(result, fields=EVALUATION):
    assert_fields(result, fields)
    assert_fields(result["classes"][0], TALLY | names("label class_id unreadable answers rejected"))
    assert_fields(result["confused"][0], names("folder nearest images accepted"))

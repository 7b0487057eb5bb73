paths:
  .github/workflows/test_evaluation_function.yml:
    # GitHub documents these two; actionlint 1.7.12 does not know them yet.
    ignore:
      - 'property "workflow_(repository|sha)" is not defined in object type \{check_run_id'

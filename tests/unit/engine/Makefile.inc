if HAVE_CMOCKA
ENGINE_TESTS = tests/unit/engine/exports tests/unit/engine/imports tests/unit/engine/memcpy tests/unit/engine/scratch \
    tests/unit/engine/policy tests/unit/engine/room tests/unit/engine/roster tests/unit/engine/search tests/unit/engine/vote
check_PROGRAMS += $(ENGINE_TESTS)
TESTS += $(ENGINE_TESTS)

ENGINE_TEST_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
CORE_TEST_LIBS = libbtl.la libnet.la libkernels.la libdriver.la libtopo.la libbase.la tests/emulator/libcuda.la \
    $(CMOCKA_LIBS)
COLL_TEST_LIBS = libengine.la libalgorithms.la libbase.la $(CMOCKA_LIBS)

tests_unit_engine_exports_SOURCES = tests/unit/engine/exports.c tests/unit/engine/gpu.c tests/unit/engine/gpu.h
tests_unit_engine_exports_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_exports_LDADD = $(CORE_TEST_LIBS)
tests_unit_engine_exports_LDFLAGS = $(tests_unit_emulator_driver_LDFLAGS)

tests_unit_engine_imports_SOURCES = tests/unit/engine/imports.c tests/unit/engine/gpu.c tests/unit/engine/gpu.h
tests_unit_engine_imports_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_imports_LDADD = $(CORE_TEST_LIBS)
tests_unit_engine_imports_LDFLAGS = $(tests_unit_emulator_driver_LDFLAGS)

tests_unit_engine_memcpy_SOURCES = tests/unit/engine/memcpy.c tests/unit/engine/gpu.c tests/unit/engine/gpu.h
tests_unit_engine_memcpy_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_memcpy_LDADD = $(CORE_TEST_LIBS)
tests_unit_engine_memcpy_LDFLAGS = $(tests_unit_emulator_driver_LDFLAGS)

tests_unit_engine_scratch_SOURCES = tests/unit/engine/scratch.c tests/unit/engine/gpu.c tests/unit/engine/gpu.h
tests_unit_engine_scratch_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_scratch_LDADD = $(CORE_TEST_LIBS)
tests_unit_engine_scratch_LDFLAGS = $(tests_unit_emulator_driver_LDFLAGS)

tests_unit_engine_policy_SOURCES = tests/unit/engine/policy.c
tests_unit_engine_policy_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_policy_LDADD = $(COLL_TEST_LIBS)
tests_unit_engine_policy_LDFLAGS = -no-install

tests_unit_engine_room_SOURCES = tests/unit/engine/room.c
tests_unit_engine_room_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_room_LDADD = $(CORE_TEST_LIBS)
tests_unit_engine_room_LDFLAGS = $(tests_unit_emulator_driver_LDFLAGS)

tests_unit_engine_roster_SOURCES = tests/unit/engine/roster.c
tests_unit_engine_roster_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_roster_LDADD = libengine.la libalgorithms.la $(CORE_TEST_LIBS)
tests_unit_engine_roster_LDFLAGS = $(tests_unit_emulator_driver_LDFLAGS)

tests_unit_engine_search_SOURCES = tests/unit/engine/search.c
tests_unit_engine_search_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_search_LDADD = $(COLL_TEST_LIBS)
tests_unit_engine_search_LDFLAGS = -no-install

tests_unit_engine_vote_SOURCES = tests/unit/engine/vote.c
tests_unit_engine_vote_CPPFLAGS = $(ENGINE_TEST_CPPFLAGS)
tests_unit_engine_vote_LDADD = $(COLL_TEST_LIBS)
tests_unit_engine_vote_LDFLAGS = -no-install
endif

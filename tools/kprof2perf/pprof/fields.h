/* The field numbers of the messages in pprof's profile.proto. */
#ifndef K2P_FIELDS_H
#define K2P_FIELDS_H

enum profile_field {
	SAMPLE_TYPE = 1,
	SAMPLE,
	MAPPING,
	LOCATION,
	FUNCTION,
	STRING,
	DURATION = 10,
	PERIOD_TYPE,
	PERIOD,
	COMMENT,
	DEFAULT_SAMPLE_TYPE
};

enum value_type_field {
	TYPE_NAME = 1,
	TYPE_UNIT
};

enum sample_field {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES,
	SAMPLE_LABEL
};

enum label_field {
	LABEL_KEY = 1,
	LABEL_TEXT,
	LABEL_NUMBER
};

enum mapping_field {
	MAPPING_ID = 1,
	MAPPING_START,
	MAPPING_LIMIT,
	MAPPING_OFFSET,
	MAPPING_FILE,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_FILES,
	MAPPING_HAS_LINES,
	MAPPING_HAS_INLINED
};

enum location_field {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_ADDRESS,
	LOCATION_LINE
};

enum line_field {
	LINE_FUNCTION = 1,
	LINE_NUMBER
};

enum function_field {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_LINKAGE,
	FUNCTION_FILE
};

#endif
